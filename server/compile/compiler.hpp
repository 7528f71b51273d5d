#pragma once

#include "server/compile/worker_pool.hpp"

namespace permuted {

// NVRTC as the front sees it: a pool of compile workers. For the I/O thread.
class Compiler {
 public:
  struct Library {
    std::string identity;
    std::string description;
  };
  struct Output {
    std::string cubin;
    std::string library_identity;  // Of the worker that made it.
  };

  Compiler(asio::io_context& io, asio::thread_pool& background, int workers);

  // The library that workers have loaded. The first call starts one to ask it.
  Task<const Library*> library();

  Task<Output> compile(std::string source, std::string arch);

  [[nodiscard]] std::vector<pid_t> pids() const { return pool_.pids(); }

 private:
  Task<internal::Result> run(internal::Job job);

  WorkerPool pool_;
  std::optional<Library> library_;
  bool is_asking_ = false;
  Condition answered_;
};

}  // namespace permuted
