#pragma once

#include "jit/planner/planner.hpp"
#include "tests/support/cases/problems.hpp"

namespace permuted::test {

struct PlannedCase {
  Permutation permutation;
  Plan plan;
};

// Compiles the case's extents and strides into its plan.
inline void make_exact(PlannedCase& each) {
  const Canonical problem = canonicalize(lower(each.permutation));
  const GeometryWords words = geometry_of(each.plan.config, problem, problem.stages.offsets());
  each.plan.config.exact_geometry.assign(words.begin(), words.end());
}

PlannedCase with_any_plan(Random& random, const Permutation& permutation,
                          const Architecture& architecture);

// A small random problem with any Plan that tuning might pick, not only the planner's favourite.
// Most are planned as if they were large, which is right at any size.
PlannedCase random_planned_case(Random& random, const Architecture& architecture);

// The same with layouts on one or both sides.
PlannedCase random_layout_case(Random& random, const Architecture& architecture);

// Short rows between short gaps, with any exact Plan that fetches across them.
PlannedCase random_gapped_case(Random& random, const Architecture& architecture);

// Narrow elements, with any tiled Plan that reads several of them from shared memory at once.
PlannedCase random_bundled_case(Random& random, const Architecture& architecture);

// A pitched problem with any TMA Plan. Its rows may end inside a chunk.
PlannedCase random_tma_case(Random& random, const Architecture& architecture);

}  // namespace permuted::test
