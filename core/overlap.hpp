// Exact tests for shared bytes. The question is NP-hard in general, so the search has a budget.
// Slices of ordinary arrays take a handful of steps.
#pragma once

#include "core/problem.hpp"

namespace permuted {

enum class Overlap { kNo, kYes, kUndecided };

// Whether two indices of a view have the same place.
Overlap overlap_within(const PerAxis<Int>& shape, const View& view);

enum class Side { kSource, kDestination, kOperand };

// Whether the destination shares a byte with the source, or with another destination, when its
// pointer is the other's plus `distance`.
Overlap overlap_between(const Problem& problem, Int distance, Side other = Side::kSource);

// For a message that says that there is overlap.
constexpr std::string_view doubt_of(Overlap overlap) {
  return overlap == Overlap::kYes ? "" : " (or its strides are too tangled to rule that out)";
}

}  // namespace permuted
