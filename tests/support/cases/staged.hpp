// Problems with casts, scale and bias, padding, pages, lists or no second buffer.
#pragma once

#include "tests/support/cases/arena.hpp"
#include "tests/support/cases/plans.hpp"

namespace permuted::test {

// Given by axes, or as blocked scales.
Permutation random_staged_permutation(Random& random, Int max_bytes);
PlannedCase random_staged_case(Random& random, const Architecture& architecture);

// The same with a Plan that fetches across gaps in the source.
PlannedCase random_staged_gapped_case(Random& random, const Architecture& architecture);

// Each pair of types, saturating and not, over telling values.
std::vector<Permutation> every_cast();

}  // namespace permuted::test
