// The cost terms of the tma strategy. bench/fit.py rewrites the numbers, from timings on an H100.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted::strategies::tma {

// TMA reaches memory by another way than threads do, so these have weights of their own.
inline constexpr CommonTerms kCommonTerms{
    .memory_base = {"tma.memory_base", Limit::kMemory, at_any_size(0.939)},
    .source_runs = {"tma.source_runs", Limit::kMemory, at_any_size(0.1226)},
    .source_spill_64 = {"tma.source_spill_64", Limit::kMemory, at_any_size(0.007097)},
    .source_spill_128 = {"tma.source_spill_128", Limit::kMemory, at_any_size(0.002823)},
    .source_spill_256 = {"tma.source_spill_256", Limit::kMemory, at_any_size(0.01431)},
    .source_spill_lost = {"tma.source_spill_lost", Limit::kMemory, at_any_size(1.091)},
    .source_unprefetched = {"tma.source_unprefetched", Limit::kMemory, at_any_size(0.01863)},
    .prefetch_spill = {"tma.prefetch_spill", Limit::kMemory, at_any_size(0.0005312)},
    .prefetch_spill_lost = {"tma.prefetch_spill_lost", Limit::kMemory, at_any_size(0.303)},
    .source_pages_reopened = {"tma.source_pages_reopened", Limit::kMemory, at_any_size(0.03604)},
    .destination_runs = {"tma.destination_runs", Limit::kMemory, at_any_size(1.548)},
    .destination_spill_128 = {"tma.destination_spill_128", Limit::kMemory, at_any_size(0.002672)},
    .destination_spill_256 = {"tma.destination_spill_256", Limit::kMemory, at_any_size(0.009181)},
    .destination_pages_reopened = {"tma.destination_pages_reopened", Limit::kMemory,
                                   at_any_size(1.127)},
    .destination_row_lines = {"tma.destination_row_lines", Limit::kMemory, at_any_size(0.001077)},
    .split_sectors = {"tma.split_sectors", Limit::kMemory, at_any_size(28.5)},
    .split_sectors_lost = {"tma.split_sectors_lost", Limit::kMemory, at_any_size(8.047)},
    .crowding = {"tma.crowding", Limit::kMemory, at_any_size(0.02298)},
    .chunks_per_thread = {"tma.chunks_per_thread", Limit::kMemory, at_any_size(0.0001695)},
    .idle_share = {"tma.idle_share", Limit::kMemory, at_any_size(0.05971)},
    .tile_size = {"tma.tile_size", Limit::kMemory, at_any_size(0.01359)},
    .issue_threads = {"tma.issue_threads", Limit::kIssue, at_any_size(0.04501)},
    .issue_loops = {"tma.issue_loops", Limit::kIssue, at_any_size(0.01144)},
    .passes_destination_lines = {"tma.passes_destination_lines", Limit::kPasses,
                                 at_any_size(0.1342)},
    .latency_base = {"tma.latency_base", Limit::kLatency, at_any_size(0.1853)},
    .latency_phases = {"tma.latency_phases", Limit::kLatency, at_any_size(0.174)},
    .latency_work = {"tma.latency_work", Limit::kLatency, at_any_size(0.003904)},
    .latency_few_blocks = {"tma.latency_few_blocks", Limit::kLatency, at_any_size(0.3993)},
};

// 1 for a transpose, in which threads touch the tile.
inline constexpr Term kMemoryThroughShared{"tma.memory_through_shared", Limit::kMemory,
                                           at_any_size(0.002732)};
// Extra requests to L2, from rows that end in mid-line.
inline constexpr Term kSourceRowLines{"tma.source_row_lines", Limit::kMemory,
                                      at_any_size(0.006357)};
// Rows of boxes, each of which is a request of its own.
inline constexpr Term kBoxRows{"tma.box_rows", Limit::kMemory, at_any_size(1.723)};
inline constexpr Term kIssueBoxRows{"tma.issue_box_rows", Limit::kIssue, at_any_size(13.48)};
// The tiles that a block moves beyond its first.
inline constexpr Term kTilesPerBlock{"tma.tiles_per_block", Limit::kMemory, at_any_size(0.001045)};
// Elements that a transpose rearranges in registers.
inline constexpr Term kIssueGathers{"tma.issue_gathers", Limit::kIssue, at_any_size(0.00503)};

}  // namespace permuted::strategies::tma
