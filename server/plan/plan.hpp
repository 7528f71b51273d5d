#pragma once

#include "server/plan/gather.hpp"
#include "server/plan/grid.hpp"

namespace permuted {

// All that the code generator and a launch need.
struct Plan {
  Choice choice;
  TileRows rows;
  Gather gather;  // For the tiled strategy only.
  std::vector<Loop> loops;
  Recipe recipe;

  // Where each group of axes starts among the recipe's slots. The loops come first.
  Int source_window_slot = 0;
  Int destination_window_slot = 0;
  Int source_row_slot = 0;
  Int destination_row_slot = 0;

  double cost = 0;  // The predicted time, as a multiple of a plain copy's.
};

// Works out the details of a Choice, all but its cost.
Plan elaborate(const ProblemClass& facts, const Choice& choice);

// The same tile, taken in another order.
Plan reordered(Plan plan, Order order, Int group);

}  // namespace permuted
