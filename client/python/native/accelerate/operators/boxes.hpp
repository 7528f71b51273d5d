// Pieces that only move a box of elements.
#pragma once

#include "operator.hpp"

namespace permuted::python {

// The same box in an input and in the result.
struct Box {
  // Where it lies in a tensor, in elements.
  struct Placement {
    Ints strides;
    Int offset = 0;
  };

  Ints shape;
  Placement source;
  Placement destination;

  Box(const View& from, const View& to)
      : shape(from.shape), source{from.strides}, destination{to.strides} {}
};

// It goes from one of the call's arrays to its first result, and its axes keep their order.
Piece piece_of(const Box& box, const Call& call, std::size_t input, const View& result);

// Small pieces that differ only in their places become one launch.
Pieces in_lists(Pieces pieces);

// Whether the two sides are contiguous along different axes.
bool is_transpose(const Permutation& move);

}  // namespace permuted::python
