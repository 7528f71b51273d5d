// The weights shared by the strategies whose threads move the data themselves, without TMA.
// bench/fit.py rewrites the numbers, from timings on an H100.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted {

inline constexpr CommonTerms kPlainTerms{
    .memory_base = {"plain.memory_base", Limit::kMemory, {.medium = 0.9425, .large = 0.9833}},
    .source_runs = {"plain.source_runs", Limit::kMemory, {.medium = 0.8416, .large = 1.354}},
    .source_spill_64 = {"plain.source_spill_64",
                        Limit::kMemory,
                        {.medium = 0.01031, .large = 0.002842}},
    .source_spill_128 = {"plain.source_spill_128",
                         Limit::kMemory,
                         {.medium = 0.005232, .large = 0.001645}},
    .source_spill_256 = {"plain.source_spill_256",
                         Limit::kMemory,
                         {.medium = 0.009503, .large = 0.02454}},
    .source_spill_lost = {"plain.source_spill_lost",
                          Limit::kMemory,
                          {.medium = 11.43, .large = 0.6016}},
    .source_unprefetched = {"plain.source_unprefetched",
                            Limit::kMemory,
                            {.medium = 0.006772, .large = 0.01038}},
    .prefetch_spill = {"plain.prefetch_spill",
                       Limit::kMemory,
                       {.medium = 0.002107, .large = 0.002186}},
    .prefetch_spill_lost = {"plain.prefetch_spill_lost",
                            Limit::kMemory,
                            {.medium = 2.436, .large = 0.158}},
    .source_pages_reopened = {"plain.source_pages_reopened",
                              Limit::kMemory,
                              {.medium = 0.1918, .large = 0.02844}},
    .destination_runs = {"plain.destination_runs",
                         Limit::kMemory,
                         {.medium = 0.2947, .large = 4.124}},
    .destination_spill_128 = {"plain.destination_spill_128",
                              Limit::kMemory,
                              {.medium = 0.008264, .large = 0.001791}},
    .destination_spill_256 = {"plain.destination_spill_256",
                              Limit::kMemory,
                              {.medium = 0.001699, .large = 0.004998}},
    .destination_pages_reopened = {"plain.destination_pages_reopened",
                                   Limit::kMemory,
                                   {.medium = 1.707, .large = 1.121}},
    .destination_row_lines = {"plain.destination_row_lines",
                              Limit::kMemory,
                              {.medium = 0.0008727, .large = 0.002789}},
    .split_sectors = {"plain.split_sectors", Limit::kMemory, {.medium = 1.468, .large = 32.33}},
    .split_sectors_lost = {"plain.split_sectors_lost",
                           Limit::kMemory,
                           {.medium = 6.789, .large = 1.463}},
    .crowding = {"plain.crowding", Limit::kMemory, {.medium = 0.003528, .large = 0.001473}},
    .chunks_per_thread = {"plain.chunks_per_thread",
                          Limit::kMemory,
                          {.medium = 0.01325, .large = 0.006772}},
    .idle_share = {"plain.idle_share", Limit::kMemory, {.medium = 0.03881, .large = 0.004697}},
    .tile_size = {"plain.tile_size", Limit::kMemory, {.medium = 0.1262, .large = 0.002219}},
    .issue_threads = {"plain.issue_threads", Limit::kIssue, {.medium = 0.04639, .large = 0.164}},
    .issue_loops = {"plain.issue_loops", Limit::kIssue, {.medium = 0.02181, .large = 0.03894}},
    .passes_destination_lines = {"plain.passes_destination_lines",
                                 Limit::kPasses,
                                 {.medium = 0.06102, .large = 0.04888}},
    .latency_base = {"plain.latency_base", Limit::kLatency, {.medium = 0.04797, .large = 0.02728}},
    .latency_phases = {"plain.latency_phases",
                       Limit::kLatency,
                       {.medium = 0.05185, .large = 0.3173}},
    .latency_work = {"plain.latency_work",
                     Limit::kLatency,
                     {.medium = 0.001924, .large = 0.007221}},
    .latency_few_blocks = {"plain.latency_few_blocks",
                           Limit::kLatency,
                           {.medium = 0.5598, .large = 0.8947}},
};

// Stores of less than a chunk, at the ends of rows.
inline constexpr Term kEdgePieces{
    "plain.edge_pieces", Limit::kMemory, {.medium = 0.296, .large = 0.01993}};

}  // namespace permuted
