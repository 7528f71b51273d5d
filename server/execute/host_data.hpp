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

// A request's four operands, in the order of operands_of().
std::array<const std::string*, 4> operands_in(const v1::ExecuteRequest::Inline& data);
std::array<const v1::ExecuteRequest::IpcBuffer*, 4> operands_in(const v1::ExecuteRequest::Ipc& ipc);

// For a prepared inline request. `destination` becomes its span: zeros, or in place the source.
Pointers inline_pointers(const Problem& problem, const v1::ExecuteRequest::Inline& data,
                         std::string& destination);

// Uploads what `host` points to, launches, and downloads the destination's span. On the GPU all
// pointers are fully aligned.
void copy_through_gpu(const Problem& problem, const Pointers& host, const Launcher& launch);

}  // namespace permuted
