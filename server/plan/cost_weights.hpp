// Written by tests/bench/fit.py from timings on an H100.
#pragma once

#include "server/plan/cost_terms.hpp"

namespace permuted {

constexpr Terms kMediumWeights{
    0.9433,     // kMemoryBase
    0.001351,   // kMemoryThroughShared
    0.8119,     // kSourceRuns
    0.01025,    // kSourceSpill64
    0.005175,   // kSourceSpill128
    0.01021,    // kSourceSpill256
    12.14,      // kSourceSpillLost
    0.003778,   // kSourceUnprefetched
    0.002092,   // kPrefetchSpill
    6.431,      // kPrefetchSpillLost
    0.1881,     // kSourcePagesReopened
    0.02268,    // kSourceRefetch
    0.004418,   // kSourceRowLines
    0.0008684,  // kDestinationRowLines
    0.292,      // kDestinationRuns
    0.008029,   // kDestinationSpill128
    0.001681,   // kDestinationSpill256
    1.816,      // kDestinationPagesReopened
    1.419,      // kSplitSectors
    7.898,      // kSplitSectorsLost
    0.2938,     // kEdgePieces
    0.003,      // kShortStores
    0.003312,   // kCrowding
    0.01341,    // kChunksPerThread
    0.03886,    // kIdleShare
    0.1253,     // kTileSize
    0.04598,    // kIssueThreads
    0.02142,    // kIssueLoops
    0.01294,    // kIssueFetches
    0.01202,    // kIssueFetchAxes
    0.03365,    // kIssueFetchRealigns
    0.001784,   // kIssueGathers
    0.01382,    // kIssuePlaces
    0.01189,    // kIssueStoreAxes
    0.0229,     // kIssueStoreRealigns
    0.06291,    // kIssueEdges
    104.3,      // kIssueDirectEdges
    0.0953,     // kIssueSplices
    0.04765,    // kIssueDirectAxes
    0.02502,    // kIssueGenericAxes
    0.01738,    // kIssueGenericLoads
    0.02681,    // kPassesFetch
    0.002682,   // kPassesGather
    0.04527,    // kPassesStage
    0.03968,    // kPassesSourceLines
    0.06128,    // kPassesDestinationLines
    0.09746,    // kPassesDirect
    0.004297,   // kPassesGeneric
    0.04786,    // kLatencyBase
    0.05177,    // kLatencyPhases
    0.001917,   // kLatencyWork
    0.5582,     // kLatencyFewBlocks
};

constexpr Terms kLargeWeights{
    0.9828,     // kMemoryBase
    0.0002941,  // kMemoryThroughShared
    1.586,      // kSourceRuns
    0.002807,   // kSourceSpill64
    0.001614,   // kSourceSpill128
    0.02435,    // kSourceSpill256
    0.7501,     // kSourceSpillLost
    0.01058,    // kSourceUnprefetched
    0.002499,   // kPrefetchSpill
    0.1536,     // kPrefetchSpillLost
    0.02819,    // kSourcePagesReopened
    0.006315,   // kSourceRefetch
    0.02617,    // kSourceRowLines
    0.002819,   // kDestinationRowLines
    3.998,      // kDestinationRuns
    0.001886,   // kDestinationSpill128
    0.005445,   // kDestinationSpill256
    1.059,      // kDestinationPagesReopened
    32.75,      // kSplitSectors
    1.48,       // kSplitSectorsLost
    0.01964,    // kEdgePieces
    0.004079,   // kShortStores
    0.001211,   // kCrowding
    0.006903,   // kChunksPerThread
    0.00447,    // kIdleShare
    0.002335,   // kTileSize
    0.1486,     // kIssueThreads
    0.04108,    // kIssueLoops
    0.007582,   // kIssueFetches
    0.0282,     // kIssueFetchAxes
    0.06577,    // kIssueFetchRealigns
    0.00825,    // kIssueGathers
    0.02173,    // kIssuePlaces
    0.03747,    // kIssueStoreAxes
    0.174,      // kIssueStoreRealigns
    0.02602,    // kIssueEdges
    1.126,      // kIssueDirectEdges
    0.4493,     // kIssueSplices
    0.07866,    // kIssueDirectAxes
    0.0163,     // kIssueGenericAxes
    0.06314,    // kIssueGenericLoads
    0.1239,     // kPassesFetch
    0.01394,    // kPassesGather
    0.107,      // kPassesStage
    0.04241,    // kPassesSourceLines
    0.04782,    // kPassesDestinationLines
    0.05612,    // kPassesDirect
    0.004661,   // kPassesGeneric
    0.02824,    // kLatencyBase
    0.3212,     // kLatencyPhases
    0.007015,   // kLatencyWork
    0.8966,     // kLatencyFewBlocks
};

}  // namespace permuted
