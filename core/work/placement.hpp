#pragma once

#include "core/work/work.hpp"

namespace permuted {

// Whether work on host memory ends sooner if it goes to a GPU and back, once the GPU is ready after
// `start_seconds`. To send the bytes takes the host two copies, so only heavy arithmetic repays
// that.
bool gains_from_gpu(const Work& work, int host_threads, double start_seconds);

}  // namespace permuted
