// The data of an Execute request: its checks, and its addresses.
//
// A permute's operands each have a field of their own. Those of any other request are parts, which
// are found by their names.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/work/work.hpp"

namespace permuted {

// The most that an Execute request or reply can carry, and the default limit.
constexpr Int kMaxInlineBytes = kGiB;

// Operands in one buffer.
struct Placement {
  PerOperand<Int> offsets{};  // Of each one's element at index zero.
  Int bytes = 0;
};

// Lays those that are read, or those that are written, one after another.
Placement lay_out(const Work& work, bool are_written);

// Checks a request against its data. The Work has the alignments that it will have on the device.
// For IPC, the bounds can be checked only once the handles are open.
Work prepare_execute(const v1::ExecuteRequest& request, Int max_inline_bytes = kMaxInlineBytes);

// For a prepared request. `field` is where the buffer is in it.
struct NamedBuffer {
  std::string field;
  const v1::ExecuteRequest::IpcBuffer& buffer;
};
NamedBuffer buffer_in(const v1::ExecuteRequest& request, const View& view);

// For a prepared inline request. `destination` is resized to hold what is written. It starts as
// what the request gave, or zeros, or the source's bytes if the problem is in place.
Addresses inline_addresses(const Work& work, const v1::ExecuteRequest& request,
                           std::string& destination);

// The inverse, for a client: copies the operands that are read into a request.
void put_inline(const Work& work, const Addresses& addresses, v1::ExecuteRequest& request);

}  // namespace permuted
