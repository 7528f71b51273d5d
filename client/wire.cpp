#include "client/wire.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

std::int32_t narrow(Int value) { return static_cast<std::int32_t>(value); }

using StageMessages = google::protobuf::RepeatedPtrField<v1::ProblemClass::RemapStage>;

void write_remap(const Remap& remap, StageMessages& messages) {
  for (const auto& [offset, modes, swizzle] : remap.stages) {
    v1::ProblemClass::RemapStage& message = *messages.Add();
    message.set_offset(offset);
    for (const Mode& mode : modes) {
      message.add_extents(mode.extent);
      message.add_strides(mode.stride);
    }
    message.set_swizzle_bits(swizzle.bits());
    message.set_swizzle_base(swizzle.base());
    message.set_swizzle_shift(swizzle.shift());
  }
}

// It is only ever compared with a problem's, so a malformed one matches nothing.
Remap read_remap(const StageMessages& messages) {
  Remap remap;
  for (const v1::ProblemClass::RemapStage& message : messages) {
    Modes modes;
    for (int i = 0; i < std::min(message.extents_size(), message.strides_size()); ++i)
      modes.push_back({message.extents(i), message.strides(i)});
    remap.stages.push_back(
        {message.offset(), modes,
         Swizzle(message.swizzle_bits(), message.swizzle_base(), message.swizzle_shift())});
  }
  return remap;
}

v1::ProblemClass::Stages to_wire(const Stages& stages) {
  const Conversion& cast = stages.conversion;
  v1::ProblemClass::Stages message;
  message.set_from(cast.from);
  message.set_to(cast.to);
  message.set_is_complex(cast.parts == 2);
  message.set_conjugates(cast.conjugates);
  message.set_saturates(cast.saturates);
  if (cast.scale.exists) message.set_scale(cast.scale.format);
  if (cast.bias.exists) message.set_bias(cast.bias.format);
  message.set_guards(stages.guards);
  message.set_crops(stages.crops);
  message.set_has_pages(stages.has_pages);
  message.set_source_index_bytes(stages.source_index_bytes);
  message.set_destination_index_bytes(stages.destination_index_bytes);
  message.set_list_capacity(stages.list_capacity);
  message.set_in_place(stages.in_place);
  message.set_group_axes(stages.group_axes);
  return message;
}

Stages from_wire(const v1::ProblemClass::Stages& message) {
  const auto format = [](int number) { return static_cast<numbers::Format>(number); };
  return {{format(message.from()),
           format(message.to()),
           message.is_complex() ? 2 : 1,
           message.conjugates(),
           message.saturates(),
           {message.has_scale(), format(message.scale())},
           {message.has_bias(), format(message.bias())}},
          message.guards(),
          message.crops(),
          message.has_pages(),
          message.source_index_bytes(),
          message.destination_index_bytes(),
          message.list_capacity(),
          message.in_place(),
          message.group_axes()};
}

v1::ProblemClass to_wire(const ProblemClass& facts) {
  v1::ProblemClass message;
  message.set_size(static_cast<v1::ProblemClass::Size>(facts.size));
  message.set_element_bytes(narrow(facts.element_bytes));
  message.set_destination_element_bytes(narrow(facts.destination_element_bytes));
  if (facts.stages.exist()) *message.mutable_stages() = to_wire(facts.stages);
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
    entry.set_lanes(axis.lanes);
  }
  assign(message.mutable_source_chain(), facts.source_chain);
  message.set_source_step(narrow(facts.source_step));
  message.set_destination_chain(facts.destination_chain);
  if (facts.inner_source_step) message.set_inner_source_step(narrow(*facts.inner_source_step));
  message.set_is_in_map_range(facts.is_in_map_range);
  write_remap(facts.source_remap, *message.mutable_source_remap());
  write_remap(facts.destination_remap, *message.mutable_destination_remap());
  return message;
}

ProblemClass from_wire(const v1::ProblemClass& message) {
  ProblemClass facts{.size = static_cast<SizeClass>(message.size()),
                     .element_bytes = message.element_bytes(),
                     .destination_element_bytes = message.destination_element_bytes(),
                     .index_bytes = message.index_bytes(),
                     .source_alignment = message.source_alignment(),
                     .destination_alignment = message.destination_alignment(),
                     .source_chain = list_of<PerAxis<int>>(message.source_chain()),
                     .source_step = message.source_step(),
                     .destination_chain = message.destination_chain(),
                     .is_in_map_range = message.is_in_map_range(),
                     .source_remap = read_remap(message.source_remap()),
                     .destination_remap = read_remap(message.destination_remap()),
                     .stages = from_wire(message.stages())};
  if (message.has_inner_source_step()) facts.inner_source_step = message.inner_source_step();
  for (const v1::ProblemClass::Axis& axis : message.axes()) {
    facts.axes.push_back({axis.min_extent(), axis.max_extent(), axis.extent_multiple(),
                          axis.source_stride_multiple(), axis.destination_stride_multiple(),
                          axis.lanes()});
  }
  return facts;
}

bool makes_sense(const Recipe& recipe) {
  const auto are_axes = [rank = std::ssize(recipe.problem_class.axes)](const PerAxis<int>& axes) {
    return !axes.empty() && std::ranges::min(axes) >= 0 && std::ranges::max(axes) < rank;
  };
  const auto is_slot = [&](const Slot& slot) {
    return are_axes(slot.axes) && slot.step > 0 && slot.margin >= 0 && slot.limit > 0;
  };
  const auto is_map = [&](const MapRecipe& map) {
    return are_axes(map.axes) && map.box.size() == map.axes.size() &&
           std::ssize(map.box) <= tma::kMaxRank;
  };
  return recipe.tiles_per_block > 0 && std::ranges::all_of(recipe.slots, is_slot) &&
         (recipe.maps.empty() || recipe.maps.size() == 2) &&
         std::ranges::all_of(recipe.maps, is_map);
}

}  // namespace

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
  message.set_tiles_per_block(recipe.tiles_per_block);
  for (const MapRecipe& map : recipe.maps) {
    v1::Recipe::Map& entry = *message.add_maps();
    assign(entry.mutable_axes(), map.axes);
    assign(entry.mutable_box(), map.box);
    entry.set_swizzle(map.swizzle);
    entry.set_l2_promotion(map.l2_promotion);
  }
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
                .grid_slots = message.grid_slots(),
                .tiles_per_block = message.tiles_per_block()};
  for (const v1::Recipe::Slot& slot : message.slots()) {
    recipe.slots.push_back(
        {list_of<PerAxis<int>>(slot.axes()), slot.step(), slot.margin(), slot.limit()});
  }
  for (const v1::Recipe::Map& map : message.maps()) {
    recipe.maps.push_back({list_of<PerAxis<int>>(map.axes()), list_of<PerAxis<Int>>(map.box()),
                           map.swizzle(), map.l2_promotion()});
  }
  if (!makes_sense(recipe)) fail(Code::kInternal, "the daemon sent a malformed recipe");
  return recipe;
}

v1::Launch to_wire(const Binding& binding) {
  v1::Launch launch;
  launch.set_blocks(binding.blocks);
  using Argument = v1::Launch::Argument;
  for (const Argument::Pointer side : {Argument::POINTER_SOURCE, Argument::POINTER_DESTINATION}) {
    Argument& argument = *launch.add_arguments();
    argument.set_pointer(side);
    if (binding.list_capacity == 0) continue;
    argument.mutable_pointer_list()->set_side(side);
    argument.mutable_pointer_list()->set_capacity(binding.list_capacity);
  }
  launch.add_arguments()->set_value(binding.geometry.data(), binding.geometry.size());
  if (binding.values) {
    launch.add_arguments()->set_value(&*binding.values, sizeof(StageValues));
    launch.add_arguments()->set_value(binding.lane_geometries.data(),
                                      binding.lane_geometries.size());
    for (const Argument::Pointer pointer :
         {Argument::POINTER_SCALE, Argument::POINTER_BIAS, Argument::POINTER_SOURCE_PAGES,
          Argument::POINTER_DESTINATION_PAGES})
      launch.add_arguments()->set_pointer(pointer);
  }
  for (const BoundMap& map : binding.maps) {
    v1::Launch::Argument::TensorMap& entry = *launch.add_arguments()->mutable_tensor_map();
    entry.set_base(&map == binding.maps.data() ? v1::Launch::Argument::POINTER_SOURCE
                                               : v1::Launch::Argument::POINTER_DESTINATION);
    entry.set_offset(map.offset);
    *entry.mutable_arguments() = to_wire(map.arguments);
  }
  return launch;
}

v1::TensorMapArguments to_wire(const TensorMapArguments& arguments) {
  v1::TensorMapArguments message;
  message.set_data_type(arguments.data_type);
  message.set_address(reinterpret_cast<std::uintptr_t>(arguments.address));
  assign(message.mutable_dims(), arguments.dims);
  assign(message.mutable_strides(), arguments.strides);
  assign(message.mutable_box(), arguments.box);
  assign(message.mutable_element_strides(), arguments.element_strides);
  message.set_interleave(arguments.interleave);
  message.set_swizzle(arguments.swizzle);
  message.set_l2_promotion(arguments.l2_promotion);
  message.set_oob_fill(arguments.oob_fill);
  return message;
}

TensorMapArguments from_wire(const v1::TensorMapArguments& message) {
  return {.data_type = message.data_type(),
          .address = as_pointer(message.address()),
          .dims = list_of<std::vector<Int>>(message.dims()),
          .strides = list_of<std::vector<Int>>(message.strides()),
          .box = list_of<std::vector<Int>>(message.box()),
          .element_strides = list_of<std::vector<Int>>(message.element_strides()),
          .interleave = message.interleave(),
          .swizzle = message.swizzle(),
          .l2_promotion = message.l2_promotion(),
          .oob_fill = message.oob_fill()};
}

internal::Fault to_wire(const Error& error) {
  internal::Fault fault;
  fault.set_code(std::string(code_name(error.code())));
  fault.set_message(as_utf8(error.what()));
  return fault;
}

Error from_wire(const internal::Fault& fault) {
  return {code_from_name(fault.code()).value_or(Code::kInternal), fault.message()};
}

}  // namespace permuted
