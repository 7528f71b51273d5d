#pragma once

#include "jit/planner/planner.hpp"
#include "tests/support/cases/problems.hpp"

namespace permuted::test {

struct PlannedCase {
  Permutation permutation;
  Plan plan;
};

// These compile the problem's extents and strides into its plan.
inline void compile_in(Plan& plan, const Canonical& problem) {
  const GeometryWords words = geometry_of(plan.config, problem, problem.stages.offsets());
  plan.config.exact_geometry.assign(words.begin(), words.end());
}
inline void make_exact(PlannedCase& each) {
  compile_in(each.plan, canonicalize(lower(each.permutation)));
}

// Any Plan that tuning might pick, exact or not.
Plan any_plan(Random& random, const Canonical& problem, const Architecture& architecture);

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
