#pragma once

#include "server/plan/planner.hpp"
#include "tests/support/problems.hpp"

namespace permuted::test {

struct PlannedCase {
  Permutation permutation;
  Plan plan;
};

// A small random problem with any Plan that tuning might pick, not only the planner's favourite.
// Most are planned as if they were large, which is right at any size.
PlannedCase random_planned_case(Random& random, const Architecture& architecture);

}  // namespace permuted::test
