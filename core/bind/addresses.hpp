// Checks on the real memory of a Problem.
#pragma once

#include "core/lower/problem.hpp"

namespace permuted {

// Checks for null, alignment and overlap, and cheaply when the tensors lie far apart.
void check_addresses(const Problem& problem, const Pointers& pointers);

// Whether check_addresses would find overlap.
bool has_overlap(const Problem& problem, const Pointers& pointers);

// Lowers the problem's alignments to those of the pointers. A kernel for less alignment than they
// have is right too, so it never raises them: the user may have prepared that one.
void take_alignment(Problem& problem, const Pointers& pointers);
bool is_as_aligned(const Problem& problem, const Pointers& pointers);

// For those that own the one buffer of a problem in place: its two views must span the same bytes.
void check_same_span(const Problem& problem);

// Checks that a view whose pointer is `offset` bytes into a buffer stays inside that buffer.
void check_within_buffer(std::string_view field, const Span& span, std::uint64_t offset,
                         std::uint64_t buffer_bytes);

}  // namespace permuted
