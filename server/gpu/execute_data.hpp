// The data of an Execute request: its checks, and pointers to it.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/lower/problem.hpp"

namespace permuted {

// The most that an Execute request or reply can carry, and the default limit.
constexpr Int kMaxInlineBytes = kGiB;

void check_offset(std::string_view field, std::uint64_t offset, const DType& dtype);
// `what` starts the message, and the number of bytes follows it.
void check_inline_size(std::string_view what, Int bytes, Int max_bytes);

// Checks an Execute request against its data, and sets the alignments to the ones that it will have
// on the device. For IPC, the bounds can be checked only once the handles are open.
Problem prepare_execute(v1::ExecuteRequest& request, Int max_inline_bytes);

// An operand's part of a request, which is the field of the row's name.
const std::string& bytes_in(const v1::ExecuteRequest::Inline& data, const OperandRow& row);
void set_bytes_in(v1::ExecuteRequest::Inline& data, const OperandRow& row, std::string bytes);
const v1::ExecuteRequest::IpcBuffer& buffer_in(const v1::ExecuteRequest::Ipc& ipc,
                                               const OperandRow& row);

// For a prepared inline request. `destination` is resized to the destination's span, and holds
// what the request gave, or zeros, or the source's bytes if the problem is in place.
Pointers inline_pointers(const Problem& problem, const v1::ExecuteRequest::Inline& data,
                         std::string& destination);

}  // namespace permuted
