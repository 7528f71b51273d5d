// Turns a Choice into the loops that the block index counts through.
#pragma once

#include <vector>

#include "core/launch/kernel_config.hpp"
#include "jit/planner/choice.hpp"

namespace permuted {

// One digit of the block index. It steps one of the windows, or else its dim's single axis.
struct Loop {
  Dim dim;
  Int source_window_step = 0;
  Int destination_window_step = 0;
};

// Takes loops in the destination's order, and puts them in the given one.
void sort_loops(const ProblemClass& problem_class, Order order, std::vector<Loop>& loops);

// For a tile of whole axes and windows. Fastest first, and never empty.
std::vector<Loop> window_loops(const ProblemClass& problem_class, const Choice& choice);

}  // namespace permuted
