#pragma once

#include "core/lower/problem.hpp"

namespace permuted {

// For matchers that call it. The type is float32 unless one is given.
inline auto lowering(Permutation permutation) {
  if (permutation.dtype.empty()) permutation.dtype = "float32";
  return [permutation] { return lower(permutation); };
}

}  // namespace permuted
