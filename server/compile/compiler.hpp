#pragma once

#include "server/compile/limits.hpp"
#include "server/compile/worker_pool.hpp"

namespace permuted {

// NVRTC as the front sees it: pools of compile workers. For the I/O thread.
class Compiler {
 public:
  struct Library {
    std::string identity;
    std::string description;
    std::string toolkit_headers;
  };
  struct Output {
    internal::Compiled compiled;
    std::string library_identity;  // Of the worker that made it.
  };

  Compiler(asio::io_context& io, asio::thread_pool& background, const CompileLimits& limits);

  // The library that workers have loaded. The first call starts one to ask it.
  Task<const Library*> library();

  Task<Output> compile(const internal::Compilation& compilation);

  // Each with its role.
  [[nodiscard]] std::vector<std::pair<std::string, pid_t>> workers() const;

 private:
  Task<internal::Result> run(internal::Job job);

  WorkerPool pool_;
  WorkerPool users_pool_;  // A user's source may take its whole time limit.
  std::optional<Library> library_;
  bool is_asking_ = false;
  Condition answered_;
};

}  // namespace permuted
