// The cost terms of the tiled strategy. bench/fit.py rewrites the numbers, from timings on an H100.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted::strategies::tiled {

// Always 1.
inline constexpr Term kMemoryThroughShared{
    "tiled.memory_through_shared", Limit::kMemory, {.medium = 0.00141, .large = 0.0002878}};
// Chunks that two rows or two tiles both fetch.
inline constexpr Term kSourceRefetch{
    "tiled.source_refetch", Limit::kMemory, {.medium = 0.02163, .large = 0.00685}};
// Extra requests to L2, from rows that end in mid-line.
inline constexpr Term kSourceRowLines{
    "tiled.source_row_lines", Limit::kMemory, {.medium = 0.004489, .large = 0.02662}};
// Warps that write less than a line of a row at once.
inline constexpr Term kShortStores{
    "tiled.short_stores", Limit::kMemory, {.medium = 0.003, .large = 0.004116}};

// The instructions of each phase. "Axes" counts the divisions that find a row.
inline constexpr Term kIssueFetches{
    "tiled.issue_fetches", Limit::kIssue, {.medium = 0.013, .large = 0.008008}};
inline constexpr Term kIssueFetchAxes{
    "tiled.issue_fetch_axes", Limit::kIssue, {.medium = 0.01203, .large = 0.02807}};
inline constexpr Term kIssueFetchRealigns{
    "tiled.issue_fetch_realigns", Limit::kIssue, {.medium = 0.03288, .large = 0.05666}};
inline constexpr Term kIssueGathers{
    "tiled.issue_gathers", Limit::kIssue, {.medium = 0.001792, .large = 0.007835}};
inline constexpr Term kIssuePlaces{
    "tiled.issue_places", Limit::kIssue, {.medium = 0.01387, .large = 0.02191}};
inline constexpr Term kIssueStoreAxes{
    "tiled.issue_store_axes", Limit::kIssue, {.medium = 0.01182, .large = 0.03961}};
inline constexpr Term kIssueStoreRealigns{
    "tiled.issue_store_realigns", Limit::kIssue, {.medium = 0.02275, .large = 0.1785}};
inline constexpr Term kIssueEdges{
    "tiled.issue_edges", Limit::kIssue, {.medium = 0.06385, .large = 0.02435}};

inline constexpr Term kPassesFetch{
    "tiled.passes_fetch", Limit::kPasses, {.medium = 0.02681, .large = 0.1229}};
inline constexpr Term kPassesGather{
    "tiled.passes_gather", Limit::kPasses, {.medium = 0.002686, .large = 0.01394}};
inline constexpr Term kPassesStoreBuffer{
    "tiled.passes_store_buffer", Limit::kPasses, {.medium = 0.04513, .large = 0.1021}};
inline constexpr Term kPassesSourceLines{
    "tiled.passes_source_lines", Limit::kPasses, {.medium = 0.0397, .large = 0.04235}};

}  // namespace permuted::strategies::tiled
