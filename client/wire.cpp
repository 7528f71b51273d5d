#include "client/wire.hpp"

#include "core/error.hpp"

namespace permuted {
namespace {

template <class List, class Field>
List list_of(const Field& field) {
  return List(field.begin(), field.end());
}

std::int32_t narrow(Int value) { return static_cast<std::int32_t>(value); }

v1::ProblemClass to_wire(const ProblemClass& facts) {
  v1::ProblemClass message;
  message.set_size(static_cast<v1::ProblemClass::Size>(facts.size));
  message.set_element_bytes(narrow(facts.element_bytes));
  message.set_index_bytes(narrow(facts.index_bytes));
  message.set_source_alignment(narrow(facts.source_alignment));
  message.set_destination_alignment(narrow(facts.destination_alignment));
  for (const AxisClass& axis : facts.axes) {
    v1::ProblemClass::Axis& entry = *message.add_axes();
    entry.set_min_extent(axis.min_extent);
    entry.set_max_extent(axis.max_extent);
    entry.set_extent_multiple(narrow(axis.extent_multiple));
    entry.set_source_stride_multiple(narrow(axis.source_stride_multiple));
    entry.set_destination_stride_multiple(narrow(axis.destination_stride_multiple));
  }
  assign(message.mutable_source_chain(), facts.source_chain);
  message.set_source_step(narrow(facts.source_step));
  message.set_destination_chain(facts.destination_chain);
  if (facts.inner_source_step) message.set_inner_source_step(narrow(*facts.inner_source_step));
  return message;
}

ProblemClass from_wire(const v1::ProblemClass& message) {
  ProblemClass facts{.size = static_cast<SizeClass>(message.size()),
                     .element_bytes = message.element_bytes(),
                     .index_bytes = message.index_bytes(),
                     .source_alignment = message.source_alignment(),
                     .destination_alignment = message.destination_alignment(),
                     .source_chain = list_of<PerAxis<int>>(message.source_chain()),
                     .source_step = message.source_step(),
                     .destination_chain = message.destination_chain()};
  if (message.has_inner_source_step()) facts.inner_source_step = message.inner_source_step();
  for (const v1::ProblemClass::Axis& axis : message.axes()) {
    facts.axes.push_back({axis.min_extent(), axis.max_extent(), axis.extent_multiple(),
                          axis.source_stride_multiple(), axis.destination_stride_multiple()});
  }
  return facts;
}

bool makes_sense(const Slot& slot, Int rank) {
  return !slot.axes.empty() && slot.step > 0 && slot.margin >= 0 && slot.limit > 0 &&
         std::ranges::all_of(slot.axes, [rank](int axis) { return axis >= 0 && axis < rank; });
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
  return problem;
}

Permutation from_wire(const v1::Problem& problem) {
  using Ints = std::vector<Int>;
  return {.dtype = problem.dtype(),
          .shape = list_of<Ints>(problem.shape()),
          .axes = list_of<Ints>(problem.axes()),
          .pattern = problem.pattern(),
          .sizes = list_of<std::map<std::string, Int>>(problem.sizes()),
          .source_strides = list_of<Ints>(problem.source_strides()),
          .destination_strides = list_of<Ints>(problem.destination_strides()),
          .source_alignment = problem.source_alignment(),
          .destination_alignment = problem.destination_alignment()};
}

v1::Recipe to_wire(const Recipe& recipe) {
  v1::Recipe message;
  message.set_version(kRecipeVersion);
  message.set_entry(recipe.entry);
  message.set_threads(recipe.threads);
  message.set_shared_bytes(recipe.shared_bytes);
  *message.mutable_problem_class() = to_wire(recipe.problem_class);
  for (const Slot& slot : recipe.slots) {
    v1::Recipe::Slot& entry = *message.add_slots();
    assign(entry.mutable_axes(), slot.axes);
    entry.set_step(slot.step);
    entry.set_margin(slot.margin);
    entry.set_limit(slot.limit);
  }
  message.set_grid_slots(recipe.grid_slots);
  return message;
}

Recipe from_wire(const v1::Recipe& message) {
  if (message.version() != kRecipeVersion) {
    fail(Code::kUnimplemented,
         "the daemon sent a recipe of version {}, but this client knows version {}",
         message.version(), kRecipeVersion);
  }
  Recipe recipe{.problem_class = from_wire(message.problem_class()),
                .entry = message.entry(),
                .threads = message.threads(),
                .shared_bytes = message.shared_bytes(),
                .grid_slots = message.grid_slots()};
  for (const v1::Recipe::Slot& slot : message.slots()) {
    recipe.slots.push_back(
        {list_of<PerAxis<int>>(slot.axes()), slot.step(), slot.margin(), slot.limit()});
    if (!makes_sense(recipe.slots.back(), message.problem_class().axes_size())) {
      fail(Code::kInternal, "the daemon sent a malformed recipe");
    }
  }
  return recipe;
}

v1::Launch to_wire(const Binding& binding) {
  v1::Launch launch;
  launch.set_blocks(binding.blocks);
  launch.add_arguments()->set_pointer(v1::Launch::Argument::POINTER_SOURCE);
  launch.add_arguments()->set_pointer(v1::Launch::Argument::POINTER_DESTINATION);
  launch.add_arguments()->set_value(binding.geometry.data(), binding.geometry.size());
  return launch;
}

internal::Fault to_wire(const Error& error) {
  internal::Fault fault;
  fault.set_code(std::string(code_name(error.code())));
  fault.set_message(error.what());
  return fault;
}

Error from_wire(const internal::Fault& fault) {
  return {code_from_name(fault.code()).value_or(Code::kInternal), fault.message()};
}

}  // namespace permuted
