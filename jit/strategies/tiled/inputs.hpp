#pragma once

#include "jit/planner/plan.hpp"

namespace permuted::strategies::tiled {

// It leaves out where staged inputs lie in shared memory.
InputReads plan_inputs(const ProblemClass& problem_class, const Choice& choice,
                       const TileRows& rows);

// Puts each staged input after all that the tile has. `fetched_bytes` is the source's buffer.
void place_staged_inputs(const ProblemClass& problem_class, Int fetched_bytes, Tile& tile);

// What a thread holds of the inputs while the tile is fetched.
Int registers_for_inputs(const ProblemClass& problem_class, const Choice& choice,
                         const TileRows& rows);

}  // namespace permuted::strategies::tiled
