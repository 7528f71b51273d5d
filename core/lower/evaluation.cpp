#include "core/lower/evaluation.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/lower/hoisting.hpp"
#include "core/lower/sides.hpp"

namespace permuted {
namespace {

// An element that is computed with is moved whole, so it must be aligned whole.
View whole_elements(std::string name, DType dtype) {
  dtype.alignment = dtype.bytes;
  return {.name = std::move(name), .dtype = dtype};
}

// Its strides are along the axes of the result, which has this rank.
View view_of_input(const Evaluation::Input& input, std::size_t rank) {
  View view = whole_elements(input.name, parse_dtype(input.dtype));
  view.strides = strides_of(input.name + ".strides", input.shape, input.strides);
  place_view(view, input.name + ".", input.shape, view.strides, input.alignment);
  view.strides.insert(view.strides.begin(), rank - input.shape.size(), 0);
  return view;
}

View view_of_result(const Evaluation& evaluation, ValueType type, std::span<const Int> shape) {
  View view = whole_elements("destination", dtype_of(type));
  view.is_written = true;
  view.strides = strides_of("destination_strides", shape, evaluation.destination_strides);
  place_view(view, "destination_", shape, view.strides, evaluation.destination_alignment);
  return view;
}

// The first of those that are broadcast along the fewest axes, and then have the widest elements.
// It does not go by their sizes, so that the choice holds as extents change.
OperandId densest_input(const Evaluation& evaluation, const Problem& problem) {
  const auto weight = [&](OperandId id) {
    const View& view = problem.operands[id];
    return std::pair(-std::ranges::count(view.strides, 0), view.dtype.bytes);
  };
  OperandId densest = kSource;
  for_each_array(evaluation, [&](OperandId id, const Evaluation::Input&) {
    if (weight(id) > weight(densest)) densest = id;
  });
  return densest;
}

// A tape that only reads is a plain permute. But a kernel with no tape may not work in place.
bool only_moves(const Expression& expression, const Problem& problem) {
  return std::ranges::all_of(expression.nodes(),
                             [](const Node& node) { return node.kind == Node::Kind::kRead; }) &&
         !problem.source().may_be_destination;
}

}  // namespace

std::vector<Int> shape_of_result(const Evaluation& evaluation) {
  check_shape("shape", evaluation.shape);
  std::vector<Int> shape = evaluation.shape;
  for_each_array(evaluation, [&](OperandId, const Evaluation::Input& input) {
    check_shape(input.name + ".shape", input.shape);
    std::vector<Int> grown = shape;
    if (evaluation.shape.empty()) {
      if (grown.size() < input.shape.size())
        grown.insert(grown.begin(), input.shape.size() - grown.size(), 1);
      std::transform(input.shape.rbegin(), input.shape.rend(), grown.rbegin(), grown.rbegin(),
                     [](Int own, Int others) { return others == 1 ? own : others; });
    }
    if (!broadcasts(input.shape, grown)) {
      reject("{}: its shape ({}) does not broadcast {} ({})", input.name,
             fmt::join(input.shape, ", "),
             evaluation.shape.empty() ? "against that of the arrays before it" : "to the result's",
             fmt::join(shape, ", "));
    }
    shape = std::move(grown);
  });
  check_shape("result shape", shape);
  return shape;
}

Problem lower(const Evaluation& evaluation) {
  const std::shared_ptr<const Hoisted> hoisted = hoisted_expression(evaluation);
  const std::vector<Int> shape = shape_of_result(evaluation);
  Problem problem;
  problem.result_shape.assign(shape.begin(), shape.end());
  const View& destination = problem.destination() =
      view_of_result(evaluation, hoisted->type, shape);
  for_each_array(evaluation, [&](OperandId id, const Evaluation::Input& input) {
    View& view = problem.operands[id] = view_of_input(input, shape.size());
    view.may_be_destination =
        view.dtype.bytes == destination.dtype.bytes && view.strides == destination.strides;
  });
  std::ranges::copy(hoisted->numbers, problem.values.numbers);
  if (!only_moves(hoisted->expression, problem)) problem.stages.expression = hoisted->expression;
  if (saturating_product(shape) == 0) {
    make_empty(problem);
    return problem;
  }
  keep_moving_axes(problem.result_shape, problem);
  problem.default_lead = densest_input(evaluation, problem);
  if (!evaluation.destination_strides.empty())
    check_destination(evaluation.destination_strides, problem);
  return problem;
}

Addresses addresses_of(void* destination, std::span<const void* const> arrays) {
  if (std::ssize(arrays) > kMaxArrays)
    reject("arrays: there are {} pointers, over the limit of {}", arrays.size(), kMaxArrays);
  Addresses addresses(destination, nullptr);
  for (int index = 0; const void* array : arrays) addresses.set(operand_of_array(index++), array);
  return addresses;
}

}  // namespace permuted
