#pragma once

#include "core/lower/problem.hpp"
#include "server/gpu/gpu.hpp"

namespace permuted {

// Uploads what `host` points to, launches, and downloads the destination's span. On the GPU all
// pointers are fully aligned.
void copy_through_gpu(const Problem& problem, const Pointers& host, const Launcher& launch);

}  // namespace permuted
