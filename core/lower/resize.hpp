// A Permutation is an example of others that differ only in their shape.
#pragma once

#include <permuted/permutation.hpp>

namespace permuted {

// An example does not say what becomes of its strides when an extent grows.
enum class Growth {
  kInPlace,  // The tensors are slices of larger ones, so their strides stay.
  kAnew,     // They are allocated for each shape, so an axis with no gap after it keeps none.
};

// Whether the two kinds of growth can differ for this example.
bool depends_on_growth(const Permutation& example);

// `member` is a copy of `example` whose shape has changed. Makes the rest of it follow: the count
// of pages, the padding, the factors' shapes, and the strides. It may be called again and again.
void follow_shape(const Permutation& example, Growth growth, Permutation& member);

}  // namespace permuted
