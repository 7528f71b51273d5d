// The data of an Execute request: its checks, and pointers to it.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/problem.hpp"

namespace permuted {

// The most that an Execute request or reply can carry, and the default limit.
constexpr Int kMaxInlineBytes = kGiB;

// Checks an Execute request against its data, and sets the alignments to the ones that it will have
// on the device. For IPC, the bounds can be checked only once the handles are open.
Problem prepare_execute(v1::ExecuteRequest& request, Int max_inline_bytes);

// A request's four operands, in the order of operands_of().
std::array<const std::string*, 4> operands_in(const v1::ExecuteRequest::Inline& data);
std::array<const v1::ExecuteRequest::IpcBuffer*, 4> operands_in(const v1::ExecuteRequest::Ipc& ipc);

// For a prepared inline request. `destination` becomes its span: zeros, or in place the source.
Pointers inline_pointers(const Problem& problem, const v1::ExecuteRequest::Inline& data,
                         std::string& destination);

}  // namespace permuted
