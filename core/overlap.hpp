// Exact tests for shared bytes. The question is NP-hard in general, so the search has a budget.
// Slices of ordinary arrays take a handful of steps.
#pragma once

#include "core/problem.hpp"

namespace permuted {

enum class Overlap { kNo, kYes, kUndecided };

// Whether two indices of a view have the same place.
Overlap overlap_within(const PerAxis<Int>& shape, const View& view);

// Whether the views share a byte, when the destination's pointer is the source's plus `distance`.
Overlap overlap_between(const Problem& problem, Int distance);

}  // namespace permuted
