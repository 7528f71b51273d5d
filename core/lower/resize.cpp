#include "core/lower/resize.hpp"

#include <algorithm>
#include <numeric>

#include "core/lower/problem.hpp"
#include "core/request/pattern.hpp"

namespace permuted {
namespace {

// Keeps the order of the axes in memory, and each gap that is still wide enough.
std::vector<Int> strides_anew(const std::vector<Int>& strides, const std::vector<Int>& before,
                              const std::vector<Int>& after) {
  if (strides.size() != before.size() || strides.size() != after.size()) return strides;
  const auto step = [&](int axis) { return std::abs(std::max(strides[axis], -kMaxSpanBytes)); };
  PerAxis<int> inner_first(strides.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::ranges::stable_sort(inner_first, {}, step);
  std::vector<Int> grown = strides;
  Int filled_before = 1;
  Int filled_after = 1;
  for (const int axis : inner_first) {
    if (strides[axis] == 0) continue;
    const Int size =
        step(axis) == filled_before ? filled_after : std::max(step(axis), filled_after);
    grown[axis] = strides[axis] < 0 ? -size : size;
    filled_before = saturating_product(step(axis), std::max<Int>(before[axis], 1));
    filled_after = saturating_product(size, std::max<Int>(after[axis], 1));
  }
  return grown;
}

// What a factor of this rank broadcasts against.
std::vector<Int> factor_target(const Permutation& permutation, std::size_t rank) {
  if (rank <= permutation.shape.size() || permutation.pattern.empty()) return permutation.shape;
  const Rearrangement parts = rearrange_by_pattern(
      permutation.padded_shape.empty() ? permutation.shape : permutation.padded_shape,
      permutation.pattern, permutation.sizes);
  std::vector<Int> target;
  for (const int axis : parts.split_axes()) target.push_back(parts.extents[axis]);
  return target;
}

// For an array that broadcasts against a shape, as that goes from `before` to `after`.
template <class Array>
void follow_array(const Array& given, const std::vector<Int>& before, const std::vector<Int>& after,
                  Growth growth, Array& array) {
  if (given.shape.size() > before.size()) return;
  for (std::size_t i = 0, axis = before.size() - given.shape.size(); i < given.shape.size();
       ++i, ++axis) {
    // Where the example has one element, the array may be meant to broadcast, or to grow.
    const bool follows = given.shape[i] == before[axis] && (before[axis] != 1 || growth.is_anew);
    array.shape[i] = follows ? after[axis] : given.shape[i];
  }
  array.strides =
      growth.is_anew ? strides_anew(given.strides, given.shape, array.shape) : given.strides;
}

void follow_factor(const Permutation& example, const OperandRow& row, Growth growth,
                   Permutation& member) {
  const Operand& given = example.*row.factor;
  if (given.shape.empty()) return;
  follow_array(given, factor_target(example, given.shape.size()),
               factor_target(member, given.shape.size()), growth, member.*row.factor);
}

void follow_padding(const Permutation& example, Growth growth, Permutation& member) {
  if (example.padded_shape.size() != example.shape.size()) return;
  for (std::size_t axis = 0; axis < example.shape.size(); ++axis) {
    const Int padded = example.padded_shape[axis];
    member.padded_shape[axis] = padded == example.shape[axis] && !growth.keeps_padded_shape
                                    ? member.shape[axis]
                                    : std::max(padded, member.shape[axis]);
  }
}

// With no indices on the source, every page of it is moved.
void follow_pages(Permutation& member) {
  const Int rank = std::ssize(member.shape);
  if (!member.pages || !member.pages->source_index_dtype.empty()) return;
  if (const Int axis = member.pages->axis; axis >= -rank && axis < rank)
    member.pages->count = member.shape[(axis + rank) % rank];
}

}  // namespace

std::vector<Growth> growths_of(const Permutation& example) {
  const auto is_tensor = [&](const OperandRow& row) {
    return !(example.*row.factor).shape.empty();
  };
  const bool has_strides = !example.source_strides.empty() ||
                           !example.destination_strides.empty() ||
                           std::ranges::any_of(kFactorRows, is_tensor);
  std::vector<Growth> growths{{}};
  if (has_strides) growths.push_back({.is_anew = true});
  if (example.padded_shape.empty()) return growths;
  growths.push_back({.keeps_padded_shape = true});
  if (has_strides) growths.push_back({.is_anew = true, .keeps_padded_shape = true});
  return growths;
}

std::vector<Growth> growths_of(const Evaluation&) { return {{}, {.is_anew = true}}; }

void follow_shape(const Evaluation& example, Growth growth, Evaluation& member) {
  for (std::size_t i = 0; i < example.inputs.size(); ++i)
    follow_array(example.inputs[i], example.shape, member.shape, growth, member.inputs[i]);
  member.destination_strides =
      growth.is_anew ? strides_anew(example.destination_strides, example.shape, member.shape)
                     : example.destination_strides;
}

void follow_shape(const Permutation& example, Growth growth, Permutation& member) {
  follow_pages(member);
  follow_padding(example, growth, member);
  for (const OperandRow& row : kFactorRows) follow_factor(example, row, growth, member);
  if (!growth.is_anew) {
    member.source_strides = example.source_strides;
    member.destination_strides = example.destination_strides;
    return;
  }
  member.source_strides = strides_anew(example.source_strides, example.shape, member.shape);
  if (example.destination_strides.empty()) return;
  member.destination_strides.clear();
  member.destination_strides =
      strides_anew(example.destination_strides, shape_of_result(example), shape_of_result(member));
}

}  // namespace permuted
