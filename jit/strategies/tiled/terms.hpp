#pragma once

#include "jit/planner/appraisal.hpp"
#include "jit/strategies/tiled/gather.hpp"

namespace permuted::strategies::tiled {

void add_terms(const Appraisal& appraisal, const Gather& gather, Bill& bill);

}  // namespace permuted::strategies::tiled
