#pragma once

#include <functional>

#include "core/base/integers.hpp"

namespace permuted {

// The cores that this thread may use, by its affinity mask and its cgroup's quota.
int usable_cores();

// Calls task(0) to task(count - 1) on up to `threads` threads, the caller's among them. After a
// task throws no more are started, and the first exception is rethrown. It is for tasks that wait
// or take long, so its threads end with the call.
void parallel_for(Int count, int threads, const std::function<void(Int)>& task);

}  // namespace permuted
