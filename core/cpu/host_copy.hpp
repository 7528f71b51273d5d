#pragma once

#include <functional>

#include "core/lower/problem.hpp"

namespace permuted {

// Hears how many more bytes are done. It is called from several threads.
using ProgressSink = std::function<void(Int bytes)>;

// Solves a Problem in host memory, in cache-sized tiles on all cores. Checks the addresses first.
void host_copy(Problem problem, const Pointers& pointers, const ProgressSink& progress = {});

}  // namespace permuted
