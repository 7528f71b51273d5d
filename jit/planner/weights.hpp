// The cost model's terms. bench/fit.py rewrites the weights, from the timings in bench/timings/.
#pragma once

#include "jit/planner/terms.hpp"

namespace permuted {

// Memory: what both sides cost in DRAM and L2. A run is a contiguous part of a tile.

// Always 1.
inline constexpr Term kMemoryBase{"memory_base", Account::kMemory, 0.97};
// Gaps between the elements, which are read along with them.
inline constexpr Term kSourceGaps{"source_gaps", Account::kMemory, 0.339};
// The source's runs, for each byte.
inline constexpr Term kSourceRuns{"source_runs", Account::kDetours, 0.63};
// The same, where each run's neighbour is read much later.
inline constexpr Term kSourceRunsLate{"source_runs_late", Account::kDetours, 1.1};
// The share of the touched lines that lies outside the run.
inline constexpr Term kSourceSpill{"source_spill", Account::kDetours, 0.0354};
// The same for units of 256 bytes, unless they are prefetched whole.
inline constexpr Term kUnprefetchedSpill{"unprefetched_spill", Account::kDetours, 0.0279};
// 64-byte units that L2 evicts before the neighbouring tile reads their rest.
inline constexpr Term kSourceSpillLost{"source_spill_lost", Account::kDetours, 0.366};
// The same for prefetched units.
inline constexpr Term kPrefetchSpillLost{"prefetch_spill_lost", Account::kDetours, 0.179};
// Chunks that two rows or two tiles both fetch.
inline constexpr Term kSourceRefetch{"source_refetch", Account::kDetours, 0.0539};
// The destination's runs, for each byte.
inline constexpr Term kDestinationRuns{"destination_runs", Account::kDetours, 5.08};
// Near 1 if the next run in the destination is not written at about the same time,
inline constexpr Term kDestinationLate{"destination_late", Account::kDetours, 0.0312};
// and again if the two runs share a unit of 256 bytes.
inline constexpr Term kSharedUnitLate{"shared_unit_late", Account::kDetours, 0.0284};
// Sectors that two blocks or two stores each write a part of.
inline constexpr Term kSplitSectors{"split_sectors", Account::kDetours, 38.6};
// Warps that write less than a line of a row at once.
inline constexpr Term kShortStores{"short_stores", Account::kDetours, 0.0422};
// Sectors split between the warps that store a misaligned row.
inline constexpr Term kNarrowStores{"narrow_stores", Account::kDetours, 0.00493};
// Bytes in flight beyond those that hide the latency.
inline constexpr Term kCrowding{"crowding", Account::kDetours, 0.0181};
// The part of a tile that lies outside the tensor.
inline constexpr Term kOverhang{"overhang", Account::kDetours, 0.0142};
// Loads into registers need room in L1 while they are in flight.
inline constexpr Term kSmallL1{"small_l1", Account::kDetours, 0.0456};
// 1 for asynchronous copies, which ask twice for a line that lands across two rows of banks.
inline constexpr Term kThroughCopies{"through_copies", Account::kDetours, 0.0174};
// For the direct strategy: the chunks that each thread splices.
inline constexpr Term kThroughSplices{"through_splices", Account::kDetours, 0.0416};
// 1 for the generic strategy, and for the tma strategy.
inline constexpr Term kThroughGeneric{"through_generic", Account::kDetours, 0.0132};
inline constexpr Term kThroughTma{"through_tma", Account::kDetours, 0.0156};

// Issue: instructions.

// To start a thread.
inline constexpr Term kIssueThreads{"issue_threads", Account::kIssue, 0.191};
// To find a tile, a row or an element.
inline constexpr Term kIssueDivisions{"issue_divisions", Account::kIssue, 0.00633};
// Chunks on their way to shared memory.
inline constexpr Term kIssueFetches{"issue_fetches", Account::kIssue, 0.0119};
// The same again, if their rows are misaligned.
inline constexpr Term kIssueShifts{"issue_shifts", Account::kIssue, 0.0333};
// Elements read from shared memory.
inline constexpr Term kIssueGathers{"issue_gathers", Account::kIssue, 0.00977};
// To find those elements.
inline constexpr Term kIssuePlaces{"issue_places", Account::kIssue, 0.0114};
// Loads into registers.
inline constexpr Term kIssueLoads{"issue_loads", Account::kIssue, 0.0444};
inline constexpr Term kIssueStores{"issue_stores", Account::kIssue, 0.0349};
// Elements at the ends of the store buffer's rows.
inline constexpr Term kIssueEdgePieces{"issue_edge_pieces", Account::kIssue, 0.169};
// Elements at the ends of the direct strategy's rows, which move one by one.
inline constexpr Term kIssueEdgeElements{"issue_edge_elements", Account::kIssue, 2.14};
// Rows of TMA's boxes, each of which is a request of its own.
inline constexpr Term kIssueBoxRows{"issue_box_rows", Account::kIssue, 12.6};

// Passes: shared memory, L1, and its requests to L2.

// Reads of shared memory, with their bank conflicts.
inline constexpr Term kPassesGather{"passes_gather", Account::kPasses, 0.0119};
// Chunks that pass the store buffer.
inline constexpr Term kPassesStoreBuffer{"passes_store_buffer", Account::kPasses, 0.0453};
// Extra lines, from source rows that end in mid-line, and extra units of 64 bytes.
inline constexpr Term kPassesSourceLines{"passes_source_lines", Account::kPasses, 0.0396};
inline constexpr Term kPassesSourceSpill{"passes_source_spill", Account::kPasses, 0.00724};
// The destination's rows, for each byte.
inline constexpr Term kPassesDestinationRows{"passes_destination_rows", Account::kPasses, 13.8};
// Lines that the loads into registers touch.
inline constexpr Term kPassesLines{"passes_lines", Account::kPasses, 0.0043};

// Latency: each rises as fewer bytes are in flight.

inline constexpr Term kLatencyBase{"latency_base", Account::kLatency, 0.0703};
// A block reads its page's index before it can read anything else.
inline constexpr Term kLatencyPages{"latency_pages", Account::kLatency, 0.25};
// For each phase in which a block moves no bytes.
inline constexpr Term kLatencyPhases{"latency_phases", Account::kLatency, 0.213};
// For the block's passes through shared memory.
inline constexpr Term kLatencyPasses{"latency_passes", Account::kLatency, 1.03e-05};
// With few blocks on an SM, all may be in the same phase.
inline constexpr Term kLatencyFewBlocks{"latency_few_blocks", Account::kLatency, 0.509};

// At the start and the end, nothing overlaps the work of an SM's block. Both amounts are that
// block's share of all the SM's work.

inline constexpr Term kIssueOfBlock{"issue_of_block", Account::kExposedIssue, 0.834};
inline constexpr Term kPassesOfBlock{"passes_of_block", Account::kExposedPasses, 0.431};

// Waits.

// 1 if reads are prefetched, since the first ones then wait for more bytes.
inline constexpr Term kWaitPrefetch{"wait_prefetch", Account::kWait, 0.048};
// 1 where the ends of rows are stored last.
inline constexpr Term kWaitEdges{"wait_edges", Account::kWait, 0.129};
// A thread's instructions wait for each other. This counts those that find its elements.
inline constexpr Term kWaitPlaces{"wait_places", Account::kWait, 0.00241};

}  // namespace permuted
