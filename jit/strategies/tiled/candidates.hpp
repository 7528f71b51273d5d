// Lists the tiles that are right for a Class. Which is fastest is for the cost model to say.
#pragma once

#include "jit/planner/choice.hpp"

namespace permuted::strategies::tiled {

void list_tiles(const Strategy& strategy, const ProblemClass& problem_class,
                const ChoiceSink& sink);

}  // namespace permuted::strategies::tiled
