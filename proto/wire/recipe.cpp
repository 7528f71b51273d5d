#include "proto/wire/recipe.hpp"

#include "core/base/error.hpp"
#include "core/tma/limits.hpp"
#include "proto/wire/lists.hpp"
#include "proto/wire/reflection.hpp"

namespace permuted {
namespace {

std::int32_t narrow(Int value) { return static_cast<std::int32_t>(value); }

using StepMessages = google::protobuf::RepeatedPtrField<v1::ProblemClass::RemapStage>;

void write_remap(const Remap& remap, StepMessages& messages) {
  for (const auto& [offset, modes, swizzle] : remap.steps) {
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

// The Remap needs no validation. It is only compared with a problem's Remap, and a malformed one
// matches nothing.
Remap read_remap(const StepMessages& messages) {
  Remap remap;
  for (const v1::ProblemClass::RemapStage& message : messages) {
    Modes modes;
    for (int i = 0; i < std::min(message.extents_size(), message.strides_size()); ++i)
      modes.push_back({message.extents(i), message.strides(i)});
    remap.steps.push_back(
        {message.offset(), modes,
         Swizzle(message.swizzle_bits(), message.swizzle_base(), message.swizzle_shift())});
  }
  return remap;
}

using StagesMessage = v1::ProblemClass::Stages;

// The field of the Stages message for this operand. It holds a factor's format, or the width of
// page indices.
const google::protobuf::FieldDescriptor* stage_field_of(const OperandRow& row) {
  return field_named(*StagesMessage::descriptor(),
                     row.role == Role::kFactor
                         ? std::string(row.name)
                         : fmt::format("{}_index_bytes", kOperands[row.side].name));
}

StagesMessage to_wire(const Stages& stages) {
  const google::protobuf::Reflection& reflection = *StagesMessage::GetReflection();
  StagesMessage message;
  message.set_from(stages.conversion.from);
  message.set_to(stages.conversion.to);
  for (const ConversionSwitch& each : kConversionSwitches) {
    reflection.SetBool(&message, field_named(*StagesMessage::descriptor(), each.name),
                       stages.conversion.*each.member);
  }
  for (const OperandRow& row : kStageRows) {
    const OperandClass& operand = stages.operands[row.id];
    if (!operand.exists) continue;
    reflection.SetInt32(&message, stage_field_of(row),
                        row.role == Role::kFactor ? operand.format : operand.index_bytes);
  }
  message.set_guards(stages.guards);
  message.set_crops(stages.crops);
  message.set_has_pages(stages.has_pages);
  message.set_list_capacity(stages.list_capacity);
  message.set_in_place(stages.in_place);
  message.set_group_axes(stages.group_axes);
  message.set_has_nibbles(stages.has_nibbles);
  message.set_has_slots(stages.has_slots);
  message.set_has_few_blocks(stages.has_few_blocks);
  return message;
}

Stages from_wire(const StagesMessage& message) {
  const google::protobuf::Reflection& reflection = *StagesMessage::GetReflection();
  const auto format = [](int number) { return static_cast<numbers::Format>(number); };
  Stages stages{.conversion = {.from = format(message.from()), .to = format(message.to())},
                .guards = message.guards(),
                .crops = message.crops(),
                .has_pages = message.has_pages(),
                .list_capacity = message.list_capacity(),
                .in_place = message.in_place(),
                .group_axes = message.group_axes(),
                .has_nibbles = message.has_nibbles(),
                .has_slots = message.has_slots(),
                .has_few_blocks = message.has_few_blocks()};
  for (const ConversionSwitch& each : kConversionSwitches) {
    stages.conversion.*each.member =
        reflection.GetBool(message, field_named(*StagesMessage::descriptor(), each.name));
  }
  for (const OperandRow& row : kStageRows) {
    const google::protobuf::FieldDescriptor* field = stage_field_of(row);
    if (!reflection.HasField(message, field)) continue;
    const int number = reflection.GetInt32(message, field);
    stages.operands[row.id] = row.role == Role::kFactor
                                  ? OperandClass{.exists = true, .format = format(number)}
                                  : OperandClass{.exists = true, .index_bytes = number};
  }
  return stages;
}

v1::ProblemClass to_wire(const ProblemClass& problem_class) {
  v1::ProblemClass message;
  message.set_size(static_cast<v1::ProblemClass::Size>(problem_class.size));
  message.set_element_bytes(narrow(problem_class.element_bytes));
  message.set_destination_element_bytes(narrow(problem_class.destination_element_bytes));
  if (problem_class.stages.exist()) *message.mutable_stages() = to_wire(problem_class.stages);
  message.set_index_bytes(narrow(problem_class.index_bytes));
  message.set_source_alignment(narrow(problem_class.source_alignment));
  message.set_destination_alignment(narrow(problem_class.destination_alignment));
  for (const AxisClass& axis : problem_class.axes) {
    v1::ProblemClass::Axis& entry = *message.add_axes();
    entry.set_min_extent(axis.min_extent);
    entry.set_max_extent(axis.max_extent);
    entry.set_extent_multiple(narrow(axis.extent_multiple));
    entry.set_source_stride_multiple(narrow(axis.source_stride_multiple));
    entry.set_destination_stride_multiple(narrow(axis.destination_stride_multiple));
    entry.set_lanes(axis.tracks.to_ulong());
  }
  assign(message.mutable_source_chain(), problem_class.source_chain);
  message.set_source_step(narrow(problem_class.source_step));
  message.set_destination_chain(problem_class.destination_chain);
  if (problem_class.inner_source_step)
    message.set_inner_source_step(narrow(*problem_class.inner_source_step));
  message.set_is_in_map_range(problem_class.is_in_map_range);
  write_remap(problem_class.source_remap, *message.mutable_source_remap());
  write_remap(problem_class.destination_remap, *message.mutable_destination_remap());
  return message;
}

ProblemClass from_wire(const v1::ProblemClass& message) {
  ProblemClass problem_class{.size = static_cast<SizeClass>(message.size()),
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
  if (message.has_inner_source_step())
    problem_class.inner_source_step = message.inner_source_step();
  for (const v1::ProblemClass::Axis& axis : message.axes()) {
    problem_class.axes.push_back({axis.min_extent(), axis.max_extent(), axis.extent_multiple(),
                                  axis.source_stride_multiple(), axis.destination_stride_multiple(),
                                  axis.lanes()});
  }
  return problem_class;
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
  message.set_exact_geometries(recipe.exact_geometries);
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
                .tiles_per_block = message.tiles_per_block(),
                .exact_geometries = message.exact_geometries()};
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

}  // namespace permuted
