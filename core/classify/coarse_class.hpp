#pragma once

#include "core/classify/problem_class.hpp"

namespace permuted {

// The Class of the class tier. It keeps so little that a pattern with changing extents meets only a
// few: whether each side is aligned, and which inner axes are tiny or short.
//
// `fine` is what classify() gave for the problem. A forced strategy's rules need all of that, so
// then this returns it unchanged.
ProblemClass coarse_class(const Canonical& problem, const ProblemClass& fine,
                          bool forces_strategy = false);

// Its first step, in which both sides are aligned or neither. Packs of format 1 hold such Classes.
ProblemClass coarse_class_of_sides(const Canonical& problem, const ProblemClass& fine,
                                   bool forces_strategy = false);

}  // namespace permuted
