#include "server/workers/compiler.hpp"

#include <spdlog/spdlog.h>

namespace permuted {
namespace {

WorkerPool::Settings pool_settings(std::string role, const CompileLimits& limits,
                                   std::string crash_cause) {
  return {.role = std::move(role),
          .arguments = {"compile", std::to_string(limits.memory_bytes)},
          .limits = limits.pool,
          .waiting_flag = "--max-waiting-compiles",
          .time_flag = "--compile-timeout",
          .crash_cause = std::move(crash_cause)};
}

}  // namespace

Compiler::Compiler(asio::io_context& io, asio::thread_pool& background, const CompileLimits& limits)
    : time_limit_(limits.pool.time),
      pool_(io, background, pool_settings("compile", limits, "")),
      users_pool_(
          io, background,
          pool_settings("user compile", limits,
                        "the source most likely needs more memory than --compile-memory allows")),
      answered_(io) {}

std::vector<WorkerPool::Figures> Compiler::figures() {
  return {pool_.figures(), users_pool_.figures()};
}

Task<Compilers> Compiler::libraries() {
  while (is_asking_) co_await answered_.wait();
  if (libraries_.empty()) {
    internal::Job job;
    job.mutable_identify_compiler();
    is_asking_ = true;
    std::exception_ptr failure;
    try {
      const internal::Result result = co_await pool_.run(std::move(job));
      note_libraries(result);
    } catch (const std::exception& exception) {
      if (!std::exchange(has_warned_, true))
        spdlog::warn("no kernel can be served: {}", exception.what());
      failure = std::current_exception();
    }
    is_asking_ = false;
    answered_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }
  co_return libraries_;
}

Task<const Compiler::Library*> Compiler::library_for(std::string arch) {
  const Compilers all = co_await libraries();
  co_return &compiler_for(arch, all);
}

WorkerPool& Compiler::pool_for(const internal::Compilation& compilation) {
  return compilation.is_users() ? users_pool_ : pool_;
}

Task<WorkerPool::Turn> Compiler::wait_for_turn(const internal::Compilation& compilation) {
  return pool_for(compilation).wait_for_turn();
}

Task<Compiler::Output> Compiler::compile(WorkerPool::Turn turn,
                                         const internal::Compilation& compilation) {
  internal::Job job;
  *job.mutable_compile() = compilation;
  internal::Result result = co_await pool_for(compilation).run(std::move(turn), std::move(job));
  note_libraries(result);
  Output output{std::move(*result.mutable_compiled()),
                compiler_for(compilation.arch(), libraries_).identity()};
  co_return output;
}

void Compiler::note_libraries(const internal::Result& result) {
  const auto& loaded = result.compilers();
  if (std::ranges::equal(libraries_, loaded, {}, &Library::identity, &Library::identity)) return;
  if (!libraries_.empty()) {
    spdlog::info("NVRTC was replaced by {}", loaded[0].description());
    pool_.dismiss_idle();
    users_pool_.dismiss_idle();
  }
  libraries_.assign(loaded.begin(), loaded.end());
}

}  // namespace permuted
