// It works on the elementary axes of the pattern, and drops those of extent 1 at the end.
#include "core/lower/strided.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/lower/factors.hpp"
#include "core/lower/formula.hpp"
#include "core/lower/padding.hpp"
#include "core/lower/pages.hpp"

namespace permuted {
namespace {

Formula read_types(const Permutation& given, bool crops, Problem& problem) {
  const DType from = parse_dtype(given.dtype);
  const DType to = given.destination_dtype.empty() ? from : parse_dtype(given.destination_dtype);
  problem.source() = {.name = "source", .dtype = from};
  problem.destination() = {.name = "destination", .is_written = true, .dtype = to};
  const Formula formula = formula_of(given, from, to);
  if (formula.accumulates && (given.in_place || !given.padded_shape.empty() || crops))
    reject("beta: it cannot go with {}", given.in_place ? "in_place" : "padding or blocked scales");
  // An element that is converted or padded must be moved whole, so it must be aligned whole.
  if (formula.exists() || !given.padded_shape.empty()) {
    for (DType* dtype : {&problem.source().dtype, &problem.destination().dtype})
      dtype->alignment = dtype->bytes;
  }
  return formula;
}

Rearrangement rearrange(const Permutation& given, const PerAxis<Int>& logical) {
  check_rank("axes", given.axes);
  if (given.pattern.empty() && !given.sizes.empty())
    reject("sizes: they are given, but there is no pattern to use them");
  if (!given.pattern.empty() && !given.axes.empty())
    reject("axes: give either axes or a pattern, not both");
  return given.pattern.empty() ? rearrange_by_axes(as_span(logical), given.axes)
                               : rearrange_by_pattern(as_span(logical), given.pattern, given.sizes);
}

PerAxis<Int> result_shape_of(const Rearrangement& parts) {
  PerAxis<Int> shape;
  for (const Rearrangement::Group& group : parts.result) {
    Int extent = 1;
    for (const int axis : group) extent = saturating_product(extent, parts.extents[axis]);
    shape.push_back(extent);
  }
  check_shape("result shape", as_span(shape));
  return shape;
}

// Returns its strides along the result's axes.
PerAxis<Int> place_destination(const Permutation& given, bool crops, Problem& problem) {
  const std::span<const Int> shape = as_span(problem.result_shape);
  PerAxis<Int> strides = strides_of("destination_strides", shape, given.destination_strides);
  if (crops) {
    if (strides != strides_of("", shape, {}))
      reject("destination_strides: out of blocked scales, the destination must be dense");
    strides = dense_strides(shape);
  }
  place_view(problem.destination(), "destination_", shape, strides, given.destination_alignment);
  return strides;
}

void add_arithmetic(const Permutation& given, Formula formula, Problem& problem) {
  if (!formula.exists()) return;
  // If the result is all padding, there is nothing to scale, and a factor may have no memory.
  if (!problem.source().has_memory()) {
    formula.scale = formula.bias = std::nullopt;
    formula.truncates = false;
  }
  problem.stages.expression = expression_of(formula);
  set_numbers(given, formula, problem.values);
}

}  // namespace

Problem lower_strided(const Permutation& permutation, std::span<const Int> cropped_shape) {
  const bool crops = !cropped_shape.empty();
  Problem problem;
  problem.stages.in_place = permutation.in_place;
  const Formula formula = read_types(permutation, crops, problem);
  check_shape("shape", permutation.shape);
  PerAxis<Int> logical = read_padding(permutation, problem);
  PageLowering pages(permutation, logical, problem);
  read_list(permutation.list_length, problem);
  Rearrangement parts = rearrange(permutation, logical);
  const PerAxis<Int> uncropped = problem.result_shape = result_shape_of(parts);
  pages.size_pool(parts);
  if (crops) problem.result_shape.assign(cropped_shape.begin(), cropped_shape.end());

  const PerAxis<Int> from =
      strides_of("source_strides", permutation.shape, permutation.source_strides);
  place_view(problem.source(), "source_", permutation.shape, from, permutation.source_alignment);
  PerAxis<Int> to = place_destination(permutation, crops, problem);
  pages.take_whole_pages(to);
  for (const OperandRow& row : kFactorRows) {
    if (!(permutation.*row.factor).dtype.empty())
      problem.operands[row.id] =
          view_of_factor(permutation, row, parts, pages.source_extents(parts));
  }
  add_arithmetic(permutation, formula, problem);
  if (saturating_product(problem.result_shape) == 0 || saturating_product(parts.extents) == 0) {
    make_empty(problem);
    return problem;
  }

  problem.source().strides = elementary_strides(from, parts.source, parts.extents);
  problem.destination().strides = elementary_strides(to, parts.result, parts.extents);
  mask_padding(permutation, parts, from, problem);
  if (crops) mask_crop(uncropped, parts, problem);
  if (permutation.in_place && problem.stages.masks > 0)
    reject("in_place: it cannot go with padding");
  pages.take_page_axis(parts);
  keep_moving_axes(parts.extents, problem);
  if (!permutation.destination_strides.empty() && !crops)
    check_destination(permutation.destination_strides, problem);
  return problem;
}

}  // namespace permuted
