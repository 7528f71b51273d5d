// A Plan is a Choice with its details worked out: all that the code generator and a launch need.
#pragma once

#include <any>

#include "core/base/architecture.hpp"
#include "jit/planner/grid.hpp"
#include "jit/planner/inputs.hpp"
#include "jit/planner/tile_rows.hpp"

namespace permuted {

// How one block holds its tile.
struct Tile {
  TileRows rows;
  Int shared_bytes = 0;
  InputReads inputs{};
  std::any details{};  // The strategy's own.
};

struct Plan {
  Choice choice;
  Tile tile;
  std::vector<Loop> loops;
  KernelConfig config;
  // The first dim of each of the strategy's dim groups. The loops' dims come first.
  PerAxis<Int> first_dims;
  Int blocks_per_sm = 0;  // The compiler must leave registers for this many.
  double cost = 0;        // The predicted time, as a multiple of a plain copy's.

  [[nodiscard]] const Strategy& strategy() const { return *choice.strategy; }
  [[nodiscard]] const ProblemClass& problem_class() const { return config.problem_class; }
};

// Works out the details of a Choice, all but its cost.
Plan elaborate(const ProblemClass& problem_class, const Architecture& architecture,
               const Choice& choice);

// The further offsets that vary along the rows that a kernel stores.
OffsetSet offsets_within_store(const ProblemClass& problem_class, const Choice& choice);

// How many blocks an SM can run at once. Zero if one does not fit.
Int resident_blocks(const ProblemClass& problem_class, const Architecture& architecture,
                    const Choice& choice, Int shared_bytes);

// The same tile, taken in another order.
Plan reordered(Plan plan, Order order, Int group);

// The same tile, with Choice::holds_fetches the other way. Nothing if the strategy cannot do that.
std::optional<Plan> with_other_fetch(const Plan& plan, const Architecture& architecture);

// The same tile, with or without prefetching. Only for a strategy with Traits::can_prefetch.
Plan with_prefetching(Plan plan, bool prefetches);

}  // namespace permuted
