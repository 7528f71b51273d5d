// The threads of the CPU path. They are kept between calls, and end after a while with no work.
// Safe from any thread, and in a forked child.
#pragma once

#include <functional>

#include "core/base/integers.hpp"

namespace permuted {

// Cuts `count` items into ranges of `part` items, and calls task(begin, end) for each range. It
// uses up to `threads` threads, the caller's among them, or with 0 those of host_threads(). They
// run on the cores that the caller may. After a task throws no more are started, and the first
// exception is rethrown.
void in_parts(Int count, Int part, const std::function<void(Int, Int)>& task, int threads = 0);

}  // namespace permuted
