// The part of wire.hpp that is about what users ask for.
#include "client/wire.hpp"

namespace permuted {
namespace {

using Ints = std::vector<Int>;

v1::Problem::Operand to_wire(const Operand& operand) {
  v1::Problem::Operand message;
  if (operand.value) message.set_value(*operand.value);
  message.set_dtype(operand.dtype);
  assign(message.mutable_shape(), operand.shape);
  assign(message.mutable_strides(), operand.strides);
  return message;
}

Operand from_wire(const v1::Problem::Operand& message) {
  return {message.has_value() ? std::optional(message.value()) : std::nullopt, message.dtype(),
          list_of<Ints>(message.shape()), list_of<Ints>(message.strides())};
}

v1::Problem::Pages to_wire(const Pages& pages) {
  v1::Problem::Pages message;
  message.set_axis(pages.axis);
  message.set_count(pages.count);
  message.set_source_index_dtype(pages.source_index_dtype);
  message.set_destination_index_dtype(pages.destination_index_dtype);
  if (pages.destination_extent) message.set_destination_extent(*pages.destination_extent);
  return message;
}

Pages from_wire(const v1::Problem::Pages& message) {
  return {message.axis(), message.count(), message.source_index_dtype(),
          message.destination_index_dtype(),
          message.has_destination_extent() ? std::optional(message.destination_extent())
                                           : std::nullopt};
}

}  // namespace

v1::Problem to_wire(const Permutation& permutation) {
  v1::Problem problem;
  problem.set_dtype(permutation.dtype);
  assign(problem.mutable_shape(), permutation.shape);
  assign(problem.mutable_axes(), permutation.axes);
  problem.set_pattern(permutation.pattern);
  problem.mutable_sizes()->insert(permutation.sizes.begin(), permutation.sizes.end());
  assign(problem.mutable_source_strides(), permutation.source_strides);
  assign(problem.mutable_destination_strides(), permutation.destination_strides);
  problem.set_source_alignment(permutation.source_alignment);
  problem.set_destination_alignment(permutation.destination_alignment);
  problem.set_source_layout(permutation.source_layout);
  problem.set_destination_layout(permutation.destination_layout);
  problem.set_destination_dtype(permutation.destination_dtype);
  if (permutation.scale.value || !permutation.scale.dtype.empty())
    *problem.mutable_scale() = to_wire(permutation.scale);
  if (permutation.bias.value || !permutation.bias.dtype.empty())
    *problem.mutable_bias() = to_wire(permutation.bias);
  problem.set_conjugates(permutation.conjugates);
  if (!permutation.saturates) problem.set_saturates(false);
  assign(problem.mutable_padded_shape(), permutation.padded_shape);
  problem.set_fill(permutation.fill);
  if (permutation.pages) *problem.mutable_pages() = to_wire(*permutation.pages);
  problem.set_list_length(permutation.list_length);
  problem.set_in_place(permutation.in_place);
  return problem;
}

Permutation from_wire(const v1::Problem& problem) {
  return {.dtype = problem.dtype(),
          .shape = list_of<Ints>(problem.shape()),
          .axes = list_of<Ints>(problem.axes()),
          .pattern = problem.pattern(),
          .sizes = list_of<std::map<std::string, Int>>(problem.sizes()),
          .source_strides = list_of<Ints>(problem.source_strides()),
          .destination_strides = list_of<Ints>(problem.destination_strides()),
          .source_alignment = problem.source_alignment(),
          .destination_alignment = problem.destination_alignment(),
          .source_layout = problem.source_layout(),
          .destination_layout = problem.destination_layout(),
          .destination_dtype = problem.destination_dtype(),
          .scale = from_wire(problem.scale()),
          .bias = from_wire(problem.bias()),
          .conjugates = problem.conjugates(),
          .saturates = !problem.has_saturates() || problem.saturates(),
          .padded_shape = list_of<Ints>(problem.padded_shape()),
          .fill = problem.fill(),
          .pages = problem.has_pages() ? std::optional(from_wire(problem.pages())) : std::nullopt,
          .list_length = problem.list_length(),
          .in_place = problem.in_place()};
}

}  // namespace permuted
