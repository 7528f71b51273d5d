// The cost terms of the direct strategy. bench/fit.py rewrites the numbers, from timings on an
// H100.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted::strategies::direct {

// Elements at the ends of rows, which move one by one.
inline constexpr Term kIssueEdges{
    "direct.issue_edges", Limit::kIssue, {.medium = 104.2, .large = 1.08}};
// Chunks that are joined from two pieces.
inline constexpr Term kIssueSplices{
    "direct.issue_splices", Limit::kIssue, {.medium = 0.09522, .large = 0.4569}};
// Divisions that find a chunk.
inline constexpr Term kIssueAxes{
    "direct.issue_axes", Limit::kIssue, {.medium = 0.04761, .large = 0.07556}};
// Lines that a warp touches.
inline constexpr Term kPassesLines{
    "direct.passes_lines", Limit::kPasses, {.medium = 0.09746, .large = 0.0549}};

}  // namespace permuted::strategies::direct
