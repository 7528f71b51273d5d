// One tensor of a Permutation as the user gave it: checking it, and carrying its strides over to
// the elementary axes.
#pragma once

#include "core/lower/problem.hpp"
#include "core/request/pattern.hpp"

namespace permuted {

// Call this first for every list, since later error messages quote the whole list.
void check_rank(std::string_view field, std::span<const Int> list);
void check_shape(std::string_view field, std::span<const Int> shape);

// Returns the given strides, which must fit the shape, or else dense strides. An axis of extent 1
// gets the stride 0.
PerAxis<Int> strides_of(std::string_view field, std::span<const Int> shape,
                        std::span<const Int> given);

// Refuses a span above kMaxSpanBytes. An empty tensor spans nothing.
Span span_of(std::string_view field, std::span<const Int> shape, const PerAxis<Int>& strides,
             Int element_bytes);

// Zero means a fresh allocation.
Int checked_alignment(std::string_view field, Int alignment, const DType& dtype);

// Sets its span and its alignment. `field` is the start of the names of the request's fields.
void place_view(View& view, const std::string& field, std::span<const Int> shape,
                const PerAxis<Int>& strides, Int alignment);

// As in NumPy. An extent may also be that of `alternative`, if there is one.
bool broadcasts(std::span<const Int> shape, std::span<const Int> target,
                std::span<const Int> alternative = {});

// Turns a stride for each group of elementary axes into a stride for each elementary axis.
PerAxis<Int> elementary_strides(const PerAxis<Int>& strides,
                                const PerAxis<Rearrangement::Group>& groups,
                                const PerAxis<Int>& extents);

// These finish a Problem. The first takes one whose strides are along axes of these extents.
void keep_moving_axes(const PerAxis<Int>& extents, Problem& problem);
void make_empty(Problem& problem);
// Refuses a destination that overlaps itself. The error quotes the strides that were `given`.
void check_destination(std::span<const Int> given, const Problem& problem);

}  // namespace permuted
