#include "server/workers/job_loop.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"
#include "jit/nvrtc/search.hpp"
#include "posix/posix.hpp"
#include "proto/wire/fault.hpp"
#include "server/workers/jail.hpp"

namespace permuted {
namespace {

bool job_comes_soon() {
  constexpr int kPauseMs = 100;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, kPauseMs) > 0;
}

bool read_job(internal::Job& job) {
  FrameLength length = 0;
  if (!read_exactly(STDIN_FILENO, {reinterpret_cast<char*>(&length), sizeof length})) return false;
  std::string bytes(length, '\0');
  return read_exactly(STDIN_FILENO, bytes) && job.ParseFromString(bytes);
}

bool write_result(const internal::Result& result) {
  const std::string bytes = result.SerializeAsString();
  const FrameLength length = bytes.size();
  return write_all(STDIN_FILENO, {reinterpret_cast<const char*>(&length), sizeof length}) &&
         write_all(STDIN_FILENO, bytes);
}

}  // namespace

void serve_jobs(const JobHandler& handler, const std::function<bool()>& tidy) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "permuted-worker");
  while (true) {
    if (tidy && tidy() && !job_comes_soon()) continue;
    internal::Job job;
    if (!read_job(job)) return;
    internal::Result result;
    try {
      handler(job, result);
    } catch (const std::exception& exception) {
      *result.mutable_fault() = to_wire(as_error(exception));
    }
    if (!write_result(result)) return;
  }
}

void run_compile_worker([[maybe_unused]] std::uint64_t memory_bytes) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They reserve terabytes.
  const rlimit memory{memory_bytes, memory_bytes};
  setrlimit(RLIMIT_DATA, &memory);
#endif
  InstalledNvrtc nvrtc;
  bool is_jailed = false;
  serve_jobs([&](const internal::Job& job, internal::Result& result) {
    for (internal::CompilerLibrary& library : nvrtc.open_all())
      *result.add_compilers() = std::move(library);
    if (!job.has_compile()) return;
    if (job.compile().is_users() && !is_jailed) {
      hide_all_files();
      is_jailed = true;
    }
    try {
      *result.mutable_compiled() =
          nvrtc.for_architecture(job.compile().arch()).compile(job.compile());
    } catch (const std::bad_alloc&) {
      result.set_worker_is_spoiled(true);
      fail(Code::kResourceExhausted,
           "the compile needs more than the limit of {} MiB (--compile-memory)",
           memory_bytes / kMiB);
    }
  });
}

}  // namespace permuted
