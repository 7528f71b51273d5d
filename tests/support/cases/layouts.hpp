// Seeded random layouts.
#pragma once

#include <permuted/layout.hpp>

#include "tests/support/cases/problems.hpp"

namespace permuted::test {

// Any nesting and any strides that are not negative, so it may overlap itself.
Layout random_layout(Random& random);

// One-to-one, with a top-level mode for each extent. Its modes are cut and ordered at random.
Layout random_tiling(Random& random, const std::vector<Int>& shape, bool may_have_gaps);

Swizzle random_swizzle(Random& random);

// One or both sides are layouts: tiled, swizzled, shifted, or composed with another.
Permutation random_layout_permutation(Random& random, Int max_bytes);

}  // namespace permuted::test
