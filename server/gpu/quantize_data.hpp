// Quantising for callers whose data is in host memory: Execute, and the command line.
#pragma once

#include "client/cuda/quantize_kernel.hpp"

namespace permuted {

// Where a part's element at index zero lies in a buffer, in bytes.
using PartOffsets = PerPart<Int>;

// Lays the parts that are read, or those that are written, one after another. Each is as aligned as
// a fresh allocation. Returns the size of the whole.
Int lay_out_parts(const QuantizeProblem& problem, bool are_written, PartOffsets& offsets);

// Checks an Execute request that has a quantization against its data.
QuantizeProblem prepare_quantize(const v1::ExecuteRequest& request, Int max_inline_bytes);

// For a prepared request. `destination` is resized to hold the written parts, with zeros between.
PartPointers inline_pointers(const QuantizeProblem& problem, const v1::ExecuteRequest& request,
                             std::string& destination);

// Lists the written parts, at the offsets that inline_pointers gives them.
void describe_parts(const QuantizeProblem& problem, v1::ExecuteResponse& response);

// Uploads the parts, calls `launch` for the default stream, and downloads those that are written.
// On the GPU each is as aligned as a fresh allocation.
void quantize_through_gpu(const QuantizeProblem& problem, const PartPointers& host,
                          const std::function<void(const PartPointers&)>& launch);

}  // namespace permuted
