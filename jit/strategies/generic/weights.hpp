// The cost terms of the generic strategy. bench/fit.py rewrites the numbers, from timings on an
// H100.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted::strategies::generic {

// Divisions that find a stored vector.
inline constexpr Term kIssueAxes{
    "generic.issue_axes", Limit::kIssue, {.medium = 0.02494, .large = 0.01589}};
// Loads of single elements.
inline constexpr Term kIssueLoads{
    "generic.issue_loads", Limit::kIssue, {.medium = 0.0174, .large = 0.06308}};
// Lines that those loads touch.
inline constexpr Term kPassesLines{
    "generic.passes_lines", Limit::kPasses, {.medium = 0.004287, .large = 0.004677}};

}  // namespace permuted::strategies::generic
