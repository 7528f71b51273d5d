// Written by tests/bench/fit.py from timings on an H100.
#pragma once

#include "server/plan/cost_terms.hpp"

namespace permuted {

constexpr Terms kMediumWeights{
    0.8249,     // kMemoryBase
    0.002797,   // kMemoryThroughShared
    1.828,      // kSourceRuns
    0.008881,   // kSourceSpill64
    0.004963,   // kSourceSpill128
    0.002864,   // kSourceSpill256
    28.41,      // kSourceSpillLost
    0.008, // kSourceUnprefetched
 0.008, // kPrefetchSpill
 0.15, // kPrefetchSpillLost
    0.4061,     // kSourcePagesReopened
    0.03115,    // kSourceRefetch
    0.002757,   // kSourceRowLines
    0.001968,   // kDestinationRowLines
    0.227,      // kDestinationRuns
    0.002507,   // kDestinationSpill128
    0.001039,   // kDestinationSpill256
    1.306,      // kDestinationPagesReopened
    2.121,      // kSplitSectors
    3.335,      // kSplitSectorsLost
    0.003,      // kShortStores
    0.00487,    // kCrowding
    0.05341,    // kChunksPerThread
    0.00838,    // kIdleShare
    0.1822,     // kTileSize
    0.06058,    // kIssueThreads
    0.02773,    // kIssueLoops
    0.01718,    // kIssueFetches
    0.01154,    // kIssueFetchAxes
    0.02976,    // kIssueFetchRealigns
    0.002527,   // kIssueGathers
    0.00883,    // kIssuePlaces
    0.01397,    // kIssueStoreAxes
    0.0545,     // kIssueStoreRealigns
    0.1317,     // kIssueEdges
    0.1,        // kIssueSplices
    0.1,        // kIssueDirectAxes
    0.03644,    // kIssueGenericAxes
    0.06916,    // kIssueGenericLoads
    0.02383,    // kPassesFetch
    0.002515,   // kPassesGather
    0.0628,     // kPassesStage
    0.04321,    // kPassesSourceLines
    0.1207,     // kPassesDestinationLines
    0.1,        // kPassesDirect
    0.002001,   // kPassesGeneric
    0.08104,    // kLatencyBase
    0.06695,    // kLatencyPhases
    0.002338,   // kLatencyWork
    1.082,      // kLatencyFewBlocks
};

constexpr Terms kLargeWeights{
    0.9806,     // kMemoryBase
    0.0009444,  // kMemoryThroughShared
    0.8418,     // kSourceRuns
    0.003967,   // kSourceSpill64
    0.002852,   // kSourceSpill128
    0.01979,    // kSourceSpill256
    0.6352,     // kSourceSpillLost
    0.008, // kSourceUnprefetched
 0.008, // kPrefetchSpill
 0.15, // kPrefetchSpillLost
    0.1166,     // kSourcePagesReopened
    0.007438,   // kSourceRefetch
    0.0388,     // kSourceRowLines
    0.002131,   // kDestinationRowLines
    2.533,      // kDestinationRuns
    0.0022,     // kDestinationSpill128
    0.01412,    // kDestinationSpill256
    1.017,      // kDestinationPagesReopened
    17.03,      // kSplitSectors
    1.69,       // kSplitSectorsLost
    0.002021,   // kShortStores
    0.009822,   // kCrowding
    0.005601,   // kChunksPerThread
    0.004091,   // kIdleShare
    0.003847,   // kTileSize
    0.6258,     // kIssueThreads
    0.01207,    // kIssueLoops
    0.009532,   // kIssueFetches
    0.04914,    // kIssueFetchAxes
    0.055,      // kIssueFetchRealigns
    0.003084,   // kIssueGathers
    0.01379,    // kIssuePlaces
    0.05518,    // kIssueStoreAxes
    0.09166,    // kIssueStoreRealigns
    0.1258,     // kIssueEdges
    0.06145,    // kIssueSplices
    0.02211,    // kIssueDirectAxes
    0.004311,   // kIssueGenericAxes
    0.04915,    // kIssueGenericLoads
    0.03519,    // kPassesFetch
    0.01468,    // kPassesGather
    0.03133,    // kPassesStage
    0.03158,    // kPassesSourceLines
    0.1003,     // kPassesDestinationLines
    0.06668,    // kPassesDirect
    0.003816,   // kPassesGeneric
    0.2949,     // kLatencyBase
    0.1946,     // kLatencyPhases
    0.006245,   // kLatencyWork
    0.7572,     // kLatencyFewBlocks
};

}  // namespace permuted
