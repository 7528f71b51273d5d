#pragma once

#include <functional>

#include "core/base/integers.hpp"

namespace permuted {

// The cores that this process may use.
int usable_cores();

// Calls task(0) to task(count - 1) on up to `threads` threads, the caller's among them. After a
// task throws no more are started, and the first exception is rethrown. Threads end with the call,
// which keeps it safe in a process that forks.
void parallel_for(Int count, int threads, const std::function<void(Int)>& task);

// Calls task(begin, end) for consecutive parts of `count` items, on all cores if there are several.
void in_parts(Int count, Int part, const std::function<void(Int, Int)>& task);

}  // namespace permuted
