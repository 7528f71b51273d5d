#include "server/compile/compiler.hpp"

#include <spdlog/spdlog.h>

namespace permuted {

namespace {

constexpr const char* kRole = "compile";
constexpr const char* kUsersRole = "user compile";

WorkerPool::Settings pool_settings(std::string role, const CompileLimits& limits,
                                   std::string crash_cause) {
  return {.role = std::move(role),
          .arguments = {"compile", std::to_string(limits.memory_bytes)},
          .max_workers = limits.workers,
          .max_waiting = 4096,
          .time_limit = limits.time,
          .time_flag = "--compile-timeout",
          .crash_cause = std::move(crash_cause)};
}

}  // namespace

Compiler::Compiler(asio::io_context& io, asio::thread_pool& background, const CompileLimits& limits)
    : pool_(io, background, pool_settings(kRole, limits, "")),
      users_pool_(
          io, background,
          pool_settings(kUsersRole, limits,
                        "the source most likely needs more memory than --compile-memory allows")),
      answered_(io) {}

std::vector<std::pair<std::string, pid_t>> Compiler::workers() const {
  std::vector<std::pair<std::string, pid_t>> all;
  for (const pid_t pid : pool_.pids()) all.emplace_back(kRole, pid);
  for (const pid_t pid : users_pool_.pids()) all.emplace_back(kUsersRole, pid);
  return all;
}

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

Task<Compiler::Output> Compiler::compile(const internal::Compilation& compilation) {
  internal::Job job;
  *job.mutable_compile() = compilation;
  internal::Result result = co_await run(std::move(job));
  Output output{std::move(*result.mutable_compiled()), result.compiler_identity()};
  co_return output;
}

Task<internal::Result> Compiler::run(internal::Job job) {
  WorkerPool& pool = job.compile().is_users() ? users_pool_ : pool_;
  internal::Result result = co_await pool.run(std::move(job));
  if (library_ && library_->identity != result.compiler_identity()) {
    spdlog::info("NVRTC was replaced by {}", result.compiler_description());
    pool_.dismiss_idle();
    users_pool_.dismiss_idle();
  }
  library_ = {result.compiler_identity(), result.compiler_description(), result.toolkit_headers()};
  co_return result;
}

}  // namespace permuted
