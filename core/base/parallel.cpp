#include "core/base/parallel.hpp"

#include <sched.h>

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "core/base/cgroup.hpp"

namespace permuted {

int usable_cores() {
  // Files take long to read, and a quota seldom changes. No lock guards it, which a fork could
  // keep.
  static std::atomic<Int> quota = 0;
  if (quota == 0) quota = cgroup_cores(CPU_SETSIZE);
  cpu_set_t cores;
  const bool has_mask = sched_getaffinity(0, sizeof cores, &cores) == 0;
  const Int allowed = has_mask ? CPU_COUNT(&cores) : std::thread::hardware_concurrency();
  return static_cast<int>(std::clamp<Int>(allowed, 1, quota));
}

void parallel_for(Int count, int threads, const std::function<void(Int)>& task) {
  std::atomic<Int> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr first_error;
  const auto work = [&] {
    try {
      for (Int i = next++; i < count && !failed; i = next++) task(i);
    } catch (...) {
      if (!failed.exchange(true)) first_error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      for (Int i = 1; i < std::min<Int>(threads, count); ++i) helpers.emplace_back(work);
    } catch (const std::system_error&) {
      // The system has no more threads. Those that did start share the work.
    }
    work();
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace permuted
