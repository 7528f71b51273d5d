// Written by tests/bench/fit.py from timings on an H100.
#pragma once

#include "server/plan/cost_terms.hpp"

namespace permuted {

constexpr Terms kMediumWeights{
    0.9559,     // kMemoryBase
    0.0009506,  // kMemoryThroughShared
    1.301,      // kSourceRuns
    0.009702,   // kSourceSpill64
    0.005772,   // kSourceSpill128
    0.03161,    // kSourceSpill256
    0.4651,     // kSourceSpillLost
    0.1081,     // kSourcePagesReopened
    0.01891,    // kSourceRefetch
    0.03393,    // kSourceRowLines
    0.003639,   // kDestinationRowLines
    2.54,       // kDestinationRuns
    0.003527,   // kDestinationSpill128
    0.004478,   // kDestinationSpill256
    1.171,      // kDestinationPagesReopened
    33.76,      // kSplitSectors
    3.028,      // kSplitSectorsLost
    0.01505,    // kShortStores
    0.02141,    // kCrowding
    0.004248,   // kChunksPerThread
    0.03028,    // kIdleShare
    0.004121,   // kTileSize
    0.134,      // kIssueThreads
    0.03774,    // kIssueLoops
    0.0353,     // kIssueFetches
    0.05322,    // kIssueFetchAxes
    0.03532,    // kIssueFetchRealigns
    0.007324,   // kIssueGathers
    0.01277,    // kIssuePlaces
    0.04389,    // kIssueStoreAxes
    0.1851,     // kIssueStoreRealigns
    0.2494,     // kIssueEdges
    0.1117,     // kIssueSplices
    0.037,      // kIssueDirectAxes
    0.01511,    // kIssueGenericAxes
    0.08608,    // kIssueGenericLoads
    0.04783,    // kPassesFetch
    0.01139,    // kPassesGather
    0.07464,    // kPassesStage
    0.03851,    // kPassesSourceLines
    0.1549,     // kPassesDestinationLines
    0.06025,    // kPassesDirect
    0.007056,   // kPassesGeneric
    0.1804,     // kLatencyBase
    0.2292,     // kLatencyPhases
    0.008454,   // kLatencyWork
    0.9272,     // kLatencyFewBlocks
};

constexpr Terms kLargeWeights{
    0.9559,     // kMemoryBase
    0.0009506,  // kMemoryThroughShared
    1.301,      // kSourceRuns
    0.009702,   // kSourceSpill64
    0.005772,   // kSourceSpill128
    0.03161,    // kSourceSpill256
    0.4651,     // kSourceSpillLost
    0.1081,     // kSourcePagesReopened
    0.01891,    // kSourceRefetch
    0.03393,    // kSourceRowLines
    0.003639,   // kDestinationRowLines
    2.54,       // kDestinationRuns
    0.003527,   // kDestinationSpill128
    0.004478,   // kDestinationSpill256
    1.171,      // kDestinationPagesReopened
    33.76,      // kSplitSectors
    3.028,      // kSplitSectorsLost
    0.01505,    // kShortStores
    0.02141,    // kCrowding
    0.004248,   // kChunksPerThread
    0.03028,    // kIdleShare
    0.004121,   // kTileSize
    0.134,      // kIssueThreads
    0.03774,    // kIssueLoops
    0.0353,     // kIssueFetches
    0.05322,    // kIssueFetchAxes
    0.03532,    // kIssueFetchRealigns
    0.007324,   // kIssueGathers
    0.01277,    // kIssuePlaces
    0.04389,    // kIssueStoreAxes
    0.1851,     // kIssueStoreRealigns
    0.2494,     // kIssueEdges
    0.1117,     // kIssueSplices
    0.037,      // kIssueDirectAxes
    0.01511,    // kIssueGenericAxes
    0.08608,    // kIssueGenericLoads
    0.04783,    // kPassesFetch
    0.01139,    // kPassesGather
    0.07464,    // kPassesStage
    0.03851,    // kPassesSourceLines
    0.1549,     // kPassesDestinationLines
    0.06025,    // kPassesDirect
    0.007056,   // kPassesGeneric
    0.1804,     // kLatencyBase
    0.2292,     // kLatencyPhases
    0.008454,   // kLatencyWork
    0.9272,     // kLatencyFewBlocks
};

}  // namespace permuted
