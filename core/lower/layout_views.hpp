// Lowers a side of a Permutation that is given as a CuTe layout.
#pragma once

#include <optional>

#include "core/lower/problem.hpp"

namespace permuted {

// `side` is "source" or "destination". Nothing for an empty text.
std::optional<ComposedLayout> read_layout(std::string_view side, const std::string& text,
                                          const DType& dtype);

// The size of each top-level mode.
std::vector<Int> shape_of(const ComposedLayout& layout);

// The strides by which an index of `shape` becomes the layout's own index. Checks that the two fit.
std::vector<Int> index_strides(std::string_view side, const ComposedLayout& layout,
                               std::span<const Int> shape);

// Refuses a layout that gives two indices one place.
void check_one_to_one(const ComposedLayout& layout);

// Applies the layout to one side of the problem, whose strides must come from index_strides().
// The layout becomes plain strides where splitting the problem's axes allows that, and otherwise
// a Remap.
void apply_layout(const ComposedLayout& layout, OperandId side, Problem& problem);

}  // namespace permuted
