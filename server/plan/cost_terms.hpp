// The terms of the cost model. A kernel is as slow as the tightest of four limits, and each limit
// is a weighted sum of terms. tests/bench/fit.py fits the weights to measurements.
#pragma once

#include <array>
#include <cstddef>

namespace permuted {

// Work is counted for each 16 bytes that are really moved.
enum Term : std::size_t {
  // DRAM and L2. A run is the part of a tile that is contiguous in memory.
  kMemoryBase,
  kMemoryThroughShared,
  kSourceRuns,     // Runs for each byte.
  kSourceSpill64,  // The share of touched 64-byte units that lies outside the run.
  kSourceSpill128,
  kSourceSpill256,
  kSourceSpillLost,     // Spill that leaves L2 before the neighbouring tile wants it.
  kSourceUnprefetched,  // Sectors that are asked for one by one.
  kPrefetchSpill,
  kPrefetchSpillLost,
  kSourcePagesReopened,  // Short runs whose neighbours come later.
  kSourceRefetch,        // Chunks that two rows or two tiles both fetch.
  kSourceRowLines,  // Requests to L2 beyond one for each 128 bytes, from rows that end in mid-line.
  kDestinationRowLines,
  kDestinationRuns,
  kDestinationSpill128,
  kDestinationSpill256,
  kDestinationPagesReopened,
  kSplitSectors,
  kSplitSectorsLost,
  kEdgePieces,   // Stores of less than a chunk, at the ends of rows.
  kShortStores,  // Warps that write less than a line of a row at once.
  kCrowding,     // More bytes in flight than hide the latency only scatter DRAM's work.
  kChunksPerThread,
  kIdleShare,
  kTileSize,
  kBoxRows,  // Rows of TMA boxes, each of which is a request of its own.
  kTilesPerBlock,

  // Instruction issue.
  kIssueThreads,
  kIssueLoops,
  kIssueFetches,
  kIssueFetchAxes,
  kIssueFetchRealigns,
  kIssueGathers,
  kIssuePlaces,
  kIssueStoreAxes,
  kIssueStoreRealigns,
  kIssueEdges,
  kIssueDirectEdges,
  kIssueSplices,
  kIssueDirectAxes,
  kIssueGenericAxes,
  kIssueGenericLoads,
  kIssueBoxRows,

  // Passes through shared memory and L1.
  kPassesFetch,
  kPassesGather,
  kPassesStage,
  kPassesSourceLines,
  kPassesDestinationLines,
  kPassesDirect,
  kPassesGeneric,

  // Latency that the bytes in flight do not hide.
  kLatencyBase,
  kLatencyPhases,
  kLatencyWork,
  kLatencyFewBlocks,

  kTermCount,
};

using Terms = std::array<double, kTermCount>;

// Where each limit's terms start, and where the last one's end.
constexpr std::array<std::size_t, 5> kLimitStarts{kMemoryBase, kIssueThreads, kPassesFetch,
                                                  kLatencyBase, kTermCount};

}  // namespace permuted
