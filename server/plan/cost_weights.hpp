// Written by tests/bench/fit.py from timings on an H100.
#pragma once

#include "server/plan/cost_terms.hpp"

namespace permuted {

constexpr Terms kMediumWeights{
    0.9425,     // kMemoryBase
    0.00141,    // kMemoryThroughShared
    0.8416,     // kSourceRuns
    0.01031,    // kSourceSpill64
    0.005232,   // kSourceSpill128
    0.009503,   // kSourceSpill256
    11.43,      // kSourceSpillLost
    0.006772,   // kSourceUnprefetched
    0.002107,   // kPrefetchSpill
    2.436,      // kPrefetchSpillLost
    0.1918,     // kSourcePagesReopened
    0.02163,    // kSourceRefetch
    0.004489,   // kSourceRowLines
    0.0008727,  // kDestinationRowLines
    0.2947,     // kDestinationRuns
    0.008264,   // kDestinationSpill128
    0.001699,   // kDestinationSpill256
    1.707,      // kDestinationPagesReopened
    1.468,      // kSplitSectors
    6.789,      // kSplitSectorsLost
    0.296,      // kEdgePieces
    0.003,      // kShortStores
    0.003528,   // kCrowding
    0.01325,    // kChunksPerThread
    0.03881,    // kIdleShare
    0.1262,     // kTileSize
    0.04639,    // kIssueThreads
    0.02181,    // kIssueLoops
    0.013,      // kIssueFetches
    0.01203,    // kIssueFetchAxes
    0.03288,    // kIssueFetchRealigns
    0.001792,   // kIssueGathers
    0.01387,    // kIssuePlaces
    0.01182,    // kIssueStoreAxes
    0.02275,    // kIssueStoreRealigns
    0.06385,    // kIssueEdges
    104.2,      // kIssueDirectEdges
    0.09522,    // kIssueSplices
    0.04761,    // kIssueDirectAxes
    0.02494,    // kIssueGenericAxes
    0.0174,     // kIssueGenericLoads
    0.02681,    // kPassesFetch
    0.002686,   // kPassesGather
    0.04513,    // kPassesStage
    0.0397,     // kPassesSourceLines
    0.06102,    // kPassesDestinationLines
    0.09746,    // kPassesDirect
    0.004287,   // kPassesGeneric
    0.04797,    // kLatencyBase
    0.05185,    // kLatencyPhases
    0.001924,   // kLatencyWork
    0.5598,     // kLatencyFewBlocks
};

constexpr Terms kLargeWeights{
    0.9833,     // kMemoryBase
    0.0002878,  // kMemoryThroughShared
    1.354,      // kSourceRuns
    0.002842,   // kSourceSpill64
    0.001645,   // kSourceSpill128
    0.02454,    // kSourceSpill256
    0.6016,     // kSourceSpillLost
    0.01038,    // kSourceUnprefetched
    0.002186,   // kPrefetchSpill
    0.158,      // kPrefetchSpillLost
    0.02844,    // kSourcePagesReopened
    0.00685,    // kSourceRefetch
    0.02662,    // kSourceRowLines
    0.002789,   // kDestinationRowLines
    4.124,      // kDestinationRuns
    0.001791,   // kDestinationSpill128
    0.004998,   // kDestinationSpill256
    1.121,      // kDestinationPagesReopened
    32.33,      // kSplitSectors
    1.463,      // kSplitSectorsLost
    0.01993,    // kEdgePieces
    0.004116,   // kShortStores
    0.001473,   // kCrowding
    0.006772,   // kChunksPerThread
    0.004697,   // kIdleShare
    0.002219,   // kTileSize
    0.164,      // kIssueThreads
    0.03894,    // kIssueLoops
    0.008008,   // kIssueFetches
    0.02807,    // kIssueFetchAxes
    0.05666,    // kIssueFetchRealigns
    0.007835,   // kIssueGathers
    0.02191,    // kIssuePlaces
    0.03961,    // kIssueStoreAxes
    0.1785,     // kIssueStoreRealigns
    0.02435,    // kIssueEdges
    1.08,       // kIssueDirectEdges
    0.4569,     // kIssueSplices
    0.07556,    // kIssueDirectAxes
    0.01589,    // kIssueGenericAxes
    0.06308,    // kIssueGenericLoads
    0.1229,     // kPassesFetch
    0.01394,    // kPassesGather
    0.1021,     // kPassesStage
    0.04235,    // kPassesSourceLines
    0.04888,    // kPassesDestinationLines
    0.0549,     // kPassesDirect
    0.004677,   // kPassesGeneric
    0.02728,    // kLatencyBase
    0.3173,     // kLatencyPhases
    0.007221,   // kLatencyWork
    0.8947,     // kLatencyFewBlocks
};

}  // namespace permuted
