#pragma once

#include <functional>

#include "core/lower/problem.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

// Is called with the number of bytes just finished, from several threads.
using ProgressSink = std::function<void(Int bytes)>;

// Solves a Problem in host memory, in cache-sized tiles, on up to `threads` threads or with 0 on
// those of host_threads(). Checks the addresses first.
void host_copy(Problem problem, const Addresses& addresses, const ProgressSink& progress = {},
               int threads = 0);

}  // namespace permuted
