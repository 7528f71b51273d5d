#include "server/compile/job_loop.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "client/posix.hpp"
#include "client/wire.hpp"
#include "core/error.hpp"
#include "server/compile/nvrtc.hpp"

namespace permuted {
namespace {

constexpr rlim_t kCompileMemoryBytes = 2 * kGiB;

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

void serve_jobs(const JobHandler& handler) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "permuted-worker");
  while (true) {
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

void run_compile_worker() {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They reserve terabytes.
  const rlimit memory{kCompileMemoryBytes, kCompileMemoryBytes};
  setrlimit(RLIMIT_DATA, &memory);
#endif
  std::optional<Nvrtc> nvrtc;
  serve_jobs([&](const internal::Job& job, internal::Result& result) {
    if (!nvrtc) nvrtc.emplace();
    result.set_compiler_identity(nvrtc->identity());
    result.set_compiler_description(nvrtc->description());
    if (job.has_compile())
      result.mutable_compiled()->set_cubin(
          nvrtc->compile(job.compile().source(), job.compile().arch()));
  });
}

}  // namespace permuted
