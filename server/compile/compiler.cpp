#include "server/compile/compiler.hpp"

#include <spdlog/spdlog.h>

namespace permuted {

Compiler::Compiler(asio::io_context& io, asio::thread_pool& background, int workers)
    : pool_(io, background,
            {.role = "compile",
             .arguments = {"compile"},
             .max_workers = workers,
             .max_waiting = 4096,
             .time_limit = std::chrono::seconds(60)}),
      answered_(io) {}

Task<const Compiler::Library*> Compiler::library() {
  while (is_asking_) co_await answered_.wait();
  if (!library_) {
    internal::Job job;
    job.mutable_identify_compiler();
    is_asking_ = true;
    std::exception_ptr failure;
    try {
      co_await run(std::move(job));
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    is_asking_ = false;
    answered_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }
  co_return &*library_;
}

Task<Compiler::Output> Compiler::compile(std::string source, std::string arch) {
  internal::Job job;
  job.mutable_compile()->set_source(std::move(source));
  job.mutable_compile()->set_arch(std::move(arch));
  internal::Result result = co_await run(std::move(job));
  Output output{std::move(*result.mutable_compiled()->mutable_cubin()), result.compiler_identity()};
  co_return output;
}

Task<internal::Result> Compiler::run(internal::Job job) {
  internal::Result result = co_await pool_.run(std::move(job));
  if (library_ && library_->identity != result.compiler_identity()) {
    spdlog::info("NVRTC was replaced by {}", result.compiler_description());
    pool_.dismiss_idle();
  }
  library_ = {result.compiler_identity(), result.compiler_description()};
  co_return result;
}

}  // namespace permuted
