// Exact tests for shared bytes. The question is NP-hard in general, so the search has a budget.
// Slices of ordinary arrays take a handful of steps.
#pragma once

#include "core/lower/problem.hpp"

#include <vector>

namespace permuted {

enum class Overlap { kNo, kYes, kUndecided };

// Whether two indices of a view have the same place.
Overlap overlap_within(const PerAxis<Int>& shape, const View& view);

// Whether two tensors of a problem share a byte, when the pointer of `written` is that of `other`
// plus `distance`. In a list, both may be the same operand. Page indices are treated as
// filling their whole span.
Overlap overlap_between(const Problem& problem, OperandId written, OperandId other, Int distance);

// The same for any two strided tensors.
Overlap overlap_between(const PerAxis<Int>& shape, const View& written,
                        const PerAxis<Int>& other_shape, const View& other, Int distance);

// A tensor with gaps repeats in memory, as a column does in each row. These are the distances, in
// bytes, at which it may.
std::vector<Int> periods_of(const Problem& problem, OperandId id);

// Modulo `period`, every byte of the tensor lies within this many bytes from its lowest one.
Int width_modulo(const Problem& problem, OperandId id, Int period);

// A suffix for an error about overlap. It is empty unless the search was undecided.
constexpr std::string_view doubt_of(Overlap overlap) {
  return overlap == Overlap::kYes ? "" : " (or its strides are too tangled to rule that out)";
}

}  // namespace permuted
