#include "core/base/parallel.hpp"

#include <sched.h>

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace permuted {

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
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

void in_parts(Int count, Int part, const std::function<void(Int, Int)>& task, int threads) {
  parallel_for(ceil_div(count, part), count > part && threads == 0 ? usable_cores() : threads,
               [&](Int i) { task(i * part, std::min(count, (i + 1) * part)); });
}

}  // namespace permuted
