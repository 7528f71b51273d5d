// One tensor of a Permutation as the user gave it: checking it, and carrying its strides over to
// the elementary axes.
#pragma once

#include "core/lower/problem.hpp"
#include "core/request/pattern.hpp"

namespace permuted {

// Comes first for every list, since later messages quote lists whole.
void check_rank(std::string_view field, std::span<const Int> list);
void check_shape(std::string_view field, std::span<const Int> shape);

// The given ones, which must fit the shape, or else dense ones. An axis of extent 1 has none.
PerAxis<Int> strides_of(std::string_view field, std::span<const Int> shape,
                        std::span<const Int> given);

// Refuses one over the limit. An empty tensor spans nothing.
Span span_of(std::string_view field, std::span<const Int> shape, const PerAxis<Int>& strides,
             Int element_bytes);

// Zero means a fresh allocation.
Int checked_alignment(std::string_view field, Int alignment, const DType& dtype);

// A stride for each elementary axis, from one for each group of them.
PerAxis<Int> elementary_strides(const PerAxis<Int>& strides,
                                const PerAxis<Rearrangement::Group>& groups,
                                const PerAxis<Int>& extents);

}  // namespace permuted
