// Permutes data that lives in host memory, on the CPU or by way of the current GPU.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/problem.hpp"
#include "server/execute/gpu.hpp"

namespace permuted {

// The most that an Execute request or reply may carry.
constexpr Int kMaxInlineBytes = kGiB;

// Checks an Execute request against its data, and sets the alignments to the ones that it will have
// on the device. For IPC, the bounds can be checked only once the handles are open.
Problem prepare_execute(v1::ExecuteRequest& request);

// Returns the destination of a prepared inline request, with zeros in its gaps.
std::string execute_on_cpu(const Problem& problem, const v1::ExecuteRequest::Inline& data);

// Uploads the source's span, launches, and downloads the destination's span with zeros in its gaps.
// On the GPU both pointers are fully aligned.
void copy_through_gpu(const Problem& problem, void* destination, const void* source,
                      const Launcher& launch);

}  // namespace permuted
