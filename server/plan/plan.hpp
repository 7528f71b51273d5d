#pragma once

#include "core/architecture.hpp"
#include "server/plan/gather.hpp"
#include "server/plan/grid.hpp"
#include "server/plan/tma_tiles.hpp"

namespace permuted {

// All that the code generator and a launch need.
struct Plan {
  Choice choice;
  TileRows rows;
  Gather gather;  // For the tiled strategy only.
  TmaTile tma;    // Likewise for TMA.
  std::vector<Loop> loops;
  Recipe recipe;
  Int blocks_per_sm = 0;  // The compiler must leave registers for this many.

  // Where each group of axes starts among the recipe's slots. The loops come first.
  Int source_window_slot = 0;
  Int destination_window_slot = 0;
  Int source_row_slot = 0;
  Int destination_row_slot = 0;
  Int destination_unit_slot = 0;

  double cost = 0;  // The predicted time, as a multiple of a plain copy's.
};

// Works out the details of a Choice, all but its cost.
Plan elaborate(const ProblemClass& facts, const Architecture& architecture, const Choice& choice);

// The destination's whole axes, if lanes must be found along them.
PerAxis<int> unit_axes(const ProblemClass& facts, const Choice& choice);

// A bit for each pair of lanes that varies within the vectors that a kernel stores.
unsigned pairs_in_row(const ProblemClass& facts, const Choice& choice);

// How many blocks an SM can run at once. Zero if one does not fit.
Int resident_blocks(const ProblemClass& facts, const Architecture& architecture,
                    const Choice& choice, Int shared_bytes);

// The same tile, taken in another order.
Plan reordered(Plan plan, Order order, Int group);

// The same tile, with or without prefetching.  For a strategy that can.
Plan with_prefetching(Plan plan, bool prefetches);

}  // namespace permuted
