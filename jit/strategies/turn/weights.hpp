// The cost terms of the turn strategy. They are not fitted yet: they are those of the plain
// strategies for the same things, rounded. bench/fit.py rewrites the numbers.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted::strategies::turn {

// Always 1.
inline constexpr Term kMemoryBase{"turn.memory_base", Limit::kMemory, {.medium = 1, .large = 1}};
// Runs for each byte, on each side.
inline constexpr Term kSourceRuns{"turn.source_runs", Limit::kMemory, {.medium = 1, .large = 2}};
inline constexpr Term kDestinationRuns{
    "turn.destination_runs", Limit::kMemory, {.medium = 1, .large = 4}};
// The part of a tile that lies outside the tensor.
inline constexpr Term kIdleShare{"turn.idle_share", Limit::kMemory, {.medium = 0.1, .large = 0.1}};
// For each 32 KiB. Large tiles leave SMs idle at the end.
inline constexpr Term kTileSize{"turn.tile_size", Limit::kMemory, {.medium = 0.1, .large = 0.02}};
// What it takes to start a thread, for each chunk that it moves.
inline constexpr Term kIssueThreads{
    "turn.issue_threads", Limit::kIssue, {.medium = 1.5, .large = 1.5}};

}  // namespace permuted::strategies::turn
