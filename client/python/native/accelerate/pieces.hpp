// PyTorch's operators as strided copies. This is pure: it reads no element and calls no PyTorch.
#pragma once

#include "torch_abi.hpp"

namespace permuted::python {

// One launch: a part of an input goes to a part of the result.
struct Piece {
  std::size_t input;
  std::int64_t source_offset;  // In bytes, from the input's pointer.
  std::int64_t destination_offset;
  Permutation permutation;  // Its axes keep their order, and its strides say the rest.
};
using Pieces = std::vector<Piece>;
using IntSpan = std::span<const std::int64_t>;

// Each gives no pieces for arguments that it does not understand, and none that are empty. The
// result of cat, flip or roll is one that PyTorch made from the same arguments.
Pieces pieces_of_copy(const torch::View& source, const torch::View& destination);
Pieces pieces_of_cat(std::span<const torch::View> inputs, std::int64_t axis,
                     const torch::View& result);
Pieces pieces_of_flip(const torch::View& source, IntSpan axes, const torch::View& result);
Pieces pieces_of_roll(const torch::View& source, IntSpan shifts, IntSpan axes,
                      const torch::View& result);

// How many elements follow each other in the same order on both sides.
std::int64_t run_of(const Permutation& permutation);
// Whether the two sides are contiguous along different axes.
bool is_transpose(const Permutation& permutation);
std::int64_t elements_of(IntSpan shape);
// The largest power of two, up to that of a fresh allocation, that divides the address at an offset
// in bytes. The host's code needs none, so there a tensor counts as it would lie on a GPU if fresh.
std::int64_t alignment_at(const torch::View& view, std::int64_t offset);
// Whether the ranges of memory that two tensors span have a byte in common.
bool spans_meet(const torch::View& first, const torch::View& second);

}  // namespace permuted::python
