// Checks on the real memory of a Problem.
#pragma once

#include "core/lower/problem.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

// Refuses null, misaligned and overlapping pointers. It is cheap when the tensors lie far apart.
void check_addresses(const Problem& problem, const Addresses& addresses);

// Whether the launch copies pages within the tensors that it reads.
bool shares_pool(const Problem& problem, const Addresses& addresses);

// Whether check_addresses would find overlap.
bool has_overlap(const Problem& problem, const Addresses& addresses);

// Refuses an address that is null or misaligned, for a view that has memory.
void check_address(const View& view, const void* address);

// What all of an operand's addresses are aligned to.
Int common_alignment(OperandId id, const Addresses& addresses);

// For callers that provide the single buffer of an in-place problem. Checks that the source and the
// destination span the same bytes.
void check_same_span(const Problem& problem);

// Checks that a view whose pointer is `offset` bytes into a buffer stays inside that buffer.
void check_within_buffer(std::string_view field, const Span& span, std::uint64_t offset,
                         std::uint64_t buffer_bytes);

}  // namespace permuted
