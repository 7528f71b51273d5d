#pragma once

#include "jit/nvrtc/architectures.hpp"
#include "server/workers/limits.hpp"
#include "server/workers/worker_pool.hpp"

namespace permuted {

// NVRTC as the main process sees it: pools of compile workers. For the I/O thread.
class Compiler {
 public:
  using Library = internal::CompilerLibrary;
  struct Output {
    internal::Compiled compiled;
    std::string library_identity;  // Of the worker that made it.
  };

  Compiler(asio::io_context& io, asio::thread_pool& background, const CompileLimits& limits);

  // The libraries that workers have loaded. The first call starts one to ask it. Both results last
  // until the caller next waits.
  Task<Compilers> libraries();
  Task<const Library*> library_for(std::string arch);

  // Waits until a worker is free for it.
  Task<WorkerPool::Turn> wait_for_turn(const internal::Compilation& compilation);
  Task<Output> compile(WorkerPool::Turn turn, const internal::Compilation& compilation);

  [[nodiscard]] std::chrono::milliseconds time_limit() const { return time_limit_; }
  [[nodiscard]] std::vector<WorkerPool::Figures> figures();

 private:
  WorkerPool& pool_for(const internal::Compilation& compilation);
  void note_libraries(const internal::Result& result);

  std::chrono::milliseconds time_limit_;
  WorkerPool pool_;
  WorkerPool users_pool_;  // A user's source may take its whole time limit.
  std::vector<Library> libraries_;
  bool is_asking_ = false;
  bool has_warned_ = false;
  Condition answered_;
};

}  // namespace permuted
