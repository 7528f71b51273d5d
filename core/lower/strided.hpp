#pragma once

#include "core/lower/problem.hpp"

namespace permuted {

// For a Permutation with no layout. With `cropped_shape`, the destination is dense, and holds only
// that much of the result.
Problem lower_strided(const Permutation& permutation, std::span<const Int> cropped_shape = {});

}  // namespace permuted
