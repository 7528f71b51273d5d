// Turns a Choice into the loops that the block index counts through.
#pragma once

#include <vector>

#include "core/recipe.hpp"
#include "server/plan/choice.hpp"

namespace permuted {

// One digit of the block index. It steps one of the windows, or else its slot's single axis.
struct Loop {
  Slot slot;
  Int source_window_step = 0;
  Int destination_window_step = 0;
};

// Fastest first, and never empty.
std::vector<Loop> plan_loops(const ProblemClass& facts, const Choice& choice);

}  // namespace permuted
