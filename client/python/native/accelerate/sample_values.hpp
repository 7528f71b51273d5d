#pragma once

#include "call.hpp"

namespace permuted::python {

// The memory of a sample's tensor, from its first byte to its last. `position` is its place among
// the call's tensors, so that their values meet in many combinations.
//
// The first block of elements has ordinary values, which show how sums round, and ends with every
// triple of zeros, infinities, NaNs and extremes. Each later block has every value of the upper 16
// bits, over lower bits that lie at and around the ties of float16 and bfloat16.
std::vector<std::byte> sample_memory(const View& view, std::size_t position);

}  // namespace permuted::python
