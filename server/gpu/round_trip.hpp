#pragma once

#include "server/gpu/gpu.hpp"

namespace permuted {

// Uploads the operands, launches on the default stream, and downloads those that are written. On
// the GPU each is as aligned as a fresh allocation.
void run_through_gpu(const Work& work, const Addresses& host, const Launcher& launch);

}  // namespace permuted
