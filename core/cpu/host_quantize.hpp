// Quantising and dequantising on the CPU, with the kernels' own arithmetic.
#pragma once

#include "core/cpu/host_copy.hpp"
#include "core/quantize/parts.hpp"

namespace permuted {

// It checks the pointers. `progress` gets the bytes of values that are done, from any thread, and
// may throw.
void run_on_host(const QuantizeProblem& problem, const Addresses& pointers,
                 const ProgressSink& progress = {});

}  // namespace permuted
