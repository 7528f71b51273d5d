// The layout in which tensor cores take the scale factors of NVFP4 and MXFP8. A matrix is padded to
// tiles of 128 x 4, and (m, c) of a tile lies at m % 32 * 16 + m / 32 * 4 + c.
#pragma once

#include <permuted/permutation.hpp>

namespace permuted {

bool has_blocked_scales(const Permutation& permutation);

// Rewrites the request as an equivalent pattern with padding. If the source has the blocked layout,
// the caller must still crop the result to the original request's shape.
Permutation without_blocked_scales(const Permutation& permutation);

}  // namespace permuted
