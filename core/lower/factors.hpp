#pragma once

#include "core/lower/sides.hpp"

namespace permuted {

// A factor that is a tensor, with strides along the pattern's elementary axes, which have these
// extents in the source. It broadcasts against the source, as in NumPy. One with more axes than the
// source broadcasts against the elementary axes.
View view_of_factor(const Permutation& given, const OperandRow& row, const Rearrangement& parts,
                    const PerAxis<Int>& extents);

}  // namespace permuted
