// A request is an example of others that differ only in their shape.
#pragma once

#include <permuted/evaluation.hpp>
#include <permuted/permutation.hpp>

namespace permuted {

// What an example does not say of the others.
struct Growth {
  // The tensors are allocated for each shape, so an axis with no gap after it keeps none. If not,
  // they are slices of larger ones, and their strides stay.
  bool is_anew = false;
  // An axis that just fills the padded shape is padded when it is shorter.
  bool keeps_padded_shape = false;
};

// Each kind of growth that makes a difference for this example. The first is the plainest.
std::vector<Growth> growths_of(const Permutation& example);
std::vector<Growth> growths_of(const Evaluation& example);

// `member` is a copy of `example` whose shape has changed. Makes the rest of it follow: the count
// of pages, the padding, the factors' shapes, and the strides. It may be called again and again.
void follow_shape(const Permutation& example, Growth growth, Permutation& member);
// Likewise, for an example that states its shape. The arrays' shapes and strides follow.
void follow_shape(const Evaluation& example, Growth growth, Evaluation& member);

}  // namespace permuted
