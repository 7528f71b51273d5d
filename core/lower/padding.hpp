// Lowers padding, and its inverse, to masks. Their strides are along the pattern's elementary axes.
#pragma once

#include "core/lower/sides.hpp"

namespace permuted {

// Checks the padded shape, and sets the fill. Returns that shape, or the source's if there is none.
PerAxis<Int> read_padding(const Permutation& given, Problem& problem);

// `strides` are the source's, along its own axes.
void mask_padding(const Permutation& given, const Rearrangement& parts, const PerAxis<Int>& strides,
                  Problem& problem);

// For a dense destination that holds only Problem::result_shape of a result of this shape.
void mask_crop(const PerAxis<Int>& uncropped, const Rearrangement& parts, Problem& problem);

}  // namespace permuted
