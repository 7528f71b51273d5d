#pragma once

#include <permuted/error.hpp>

namespace permuted {

/// How many threads work on host memory may use, for the whole process. With 0, the default, that
/// is as many as the calling thread's affinity mask and its cgroup's quota allow. At most 1024.
PERMUTED_EXPORT void set_host_threads(int count);

/// The number that a call from this thread would now use.
PERMUTED_EXPORT int host_threads();

}  // namespace permuted
