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

// Cuts `count` items into ranges of `part` items, and calls task(begin, end) for each range. If
// there are several ranges, it uses up to `threads` threads, or with 0 all cores.
void in_parts(Int count, Int part, const std::function<void(Int, Int)>& task, int threads = 0);

}  // namespace permuted
