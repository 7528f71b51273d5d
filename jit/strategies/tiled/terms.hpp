#pragma once

#include "jit/planner/tile_estimate.hpp"
#include "jit/strategies/tiled/gather.hpp"

namespace permuted::strategies::tiled {

void add_terms(const TileEstimate& estimate, const Gather& gather, CostSum& sum);

}  // namespace permuted::strategies::tiled
