#include "proto/wire/kernel_config.hpp"

#include "core/base/error.hpp"
#include "core/tma/limits.hpp"
#include "proto/wire/lists.hpp"

namespace permuted {
namespace {

std::int32_t narrow(Int value) { return static_cast<std::int32_t>(value); }

using StepMessages = google::protobuf::RepeatedPtrField<internal::ProblemClass::RemapStage>;

void write_remap(const Remap& remap, StepMessages& messages) {
  for (const auto& [offset, modes, swizzle] : remap.steps) {
    internal::ProblemClass::RemapStage& message = *messages.Add();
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
  for (const internal::ProblemClass::RemapStage& message : messages) {
    Modes modes;
    for (int i = 0; i < std::min(message.extents_size(), message.strides_size()); ++i)
      modes.push_back({message.extents(i), message.strides(i)});
    remap.steps.push_back(
        {message.offset(), modes,
         Swizzle(message.swizzle_bits(), message.swizzle_base(), message.swizzle_shift())});
  }
  return remap;
}

using StagesMessage = internal::ProblemClass::Stages;

StagesMessage to_wire(const Stages& stages) {
  StagesMessage message;
  message.set_expression(std::string(stages.expression.name()));
  message.set_lead(stages.lead);
  message.set_source_index_bytes(stages.index_bytes[kSource]);
  message.set_destination_index_bytes(stages.index_bytes[kDestination]);
  message.set_masks(stages.masks);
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
  return {
      .expression = message.expression().empty() ? Expression() : Expression(message.expression()),
      .lead = message.lead(),
      .index_bytes = {message.source_index_bytes(), message.destination_index_bytes()},
      .masks = message.masks(),
      .crops = message.crops(),
      .has_pages = message.has_pages(),
      .list_capacity = message.list_capacity(),
      .in_place = message.in_place(),
      .group_axes = message.group_axes(),
      .has_nibbles = message.has_nibbles(),
      .has_slots = message.has_slots(),
      .has_few_blocks = message.has_few_blocks()};
}

internal::ProblemClass to_wire(const ProblemClass& problem_class) {
  internal::ProblemClass message;
  message.set_size(static_cast<internal::ProblemClass::Size>(problem_class.size));
  message.set_element_bytes(narrow(problem_class.element_bytes));
  message.set_destination_element_bytes(narrow(problem_class.destination_element_bytes));
  if (problem_class.stages.exist()) *message.mutable_stages() = to_wire(problem_class.stages);
  message.set_index_bytes(narrow(problem_class.index_bytes));
  message.set_source_alignment(narrow(problem_class.source_alignment));
  message.set_destination_alignment(narrow(problem_class.destination_alignment));
  for (const AxisClass& axis : problem_class.axes) {
    internal::ProblemClass::Axis& entry = *message.add_axes();
    entry.set_min_extent(axis.min_extent);
    entry.set_max_extent(axis.max_extent);
    entry.set_extent_multiple(narrow(axis.extent_multiple));
    entry.set_source_stride_multiple(narrow(axis.source_stride_multiple));
    entry.set_destination_stride_multiple(narrow(axis.destination_stride_multiple));
    entry.set_varying(axis.varying.to_ulong());
  }
  assign(message.mutable_source_chain(), problem_class.source_chain);
  message.set_source_step(narrow(problem_class.source_step));
  message.set_destination_chain(problem_class.destination_chain);
  if (problem_class.inner_source_step)
    message.set_inner_source_step(narrow(*problem_class.inner_source_step));
  message.set_is_in_map_range(problem_class.is_in_map_range);
  for (const InputClass& input : problem_class.inputs) {
    internal::ProblemClass::Input& entry = *message.add_inputs();
    entry.set_element_bytes(narrow(input.element_bytes));
    assign(entry.mutable_chain(), input.chain);
    entry.set_alignment(narrow(input.alignment));
  }
  write_remap(problem_class.source_remap, *message.mutable_source_remap());
  write_remap(problem_class.destination_remap, *message.mutable_destination_remap());
  return message;
}

ProblemClass from_wire(const internal::ProblemClass& message) {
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
  for (const internal::ProblemClass::Axis& axis : message.axes()) {
    problem_class.axes.push_back({axis.min_extent(), axis.max_extent(), axis.extent_multiple(),
                                  axis.source_stride_multiple(), axis.destination_stride_multiple(),
                                  axis.varying()});
  }
  for (const internal::ProblemClass::Input& input : message.inputs()) {
    problem_class.inputs.push_back(
        {input.element_bytes(), list_of<PerAxis<int>>(input.chain()), input.alignment()});
  }
  return problem_class;
}

bool makes_sense(const KernelConfig& config) {
  const auto are_axes = [rank = std::ssize(config.problem_class.axes)](const PerAxis<int>& axes) {
    return !axes.empty() && std::ranges::min(axes) >= 0 && std::ranges::max(axes) < rank;
  };
  const auto is_dim = [&](const Dim& dim) {
    return are_axes(dim.axes) && dim.step > 0 && dim.margin >= 0 && dim.limit > 0;
  };
  const auto is_map = [&](const MapConfig& map) {
    return are_axes(map.axes) && map.box.size() == map.axes.size() &&
           std::ssize(map.box) <= tma::kMaxRank;
  };
  return config.tiles_per_block > 0 && std::ranges::all_of(config.dims, is_dim) &&
         (config.maps.empty() || config.maps.size() == 2) &&
         std::ranges::all_of(config.maps, is_map);
}

}  // namespace

v1::Recipe to_wire(const KernelConfig& config) {
  internal::KernelConfig details;
  *details.mutable_problem_class() = to_wire(config.problem_class);
  for (const Dim& dim : config.dims) {
    internal::KernelConfig::Dim& entry = *details.add_dims();
    assign(entry.mutable_axes(), dim.axes);
    entry.set_step(dim.step);
    entry.set_margin(dim.margin);
    entry.set_limit(dim.limit);
  }
  details.set_grid_dims(config.grid_dims);
  details.set_tiles_per_block(config.tiles_per_block);
  for (const MapConfig& map : config.maps) {
    internal::KernelConfig::Map& entry = *details.add_maps();
    assign(entry.mutable_axes(), map.axes);
    assign(entry.mutable_box(), map.box);
    entry.set_swizzle(map.swizzle);
    entry.set_l2_promotion(map.l2_promotion);
  }
  assign(details.mutable_exact_geometry(), config.exact_geometry);
  details.set_variant(config.variant);
  assign(details.mutable_passes(), config.passes);

  v1::Recipe recipe;
  recipe.set_version(kConfigVersion);
  recipe.set_entry(config.entry);
  recipe.set_threads(config.threads);
  recipe.set_shared_bytes(config.shared_bytes);
  recipe.set_details(details.SerializeAsString());
  return recipe;
}

KernelConfig from_wire(const v1::Recipe& recipe, const internal::KernelConfig& details) {
  KernelConfig config{
      .problem_class = from_wire(details.problem_class()),
      .entry = recipe.entry(),
      .threads = recipe.threads(),
      .shared_bytes = recipe.shared_bytes(),
      .grid_dims = details.grid_dims(),
      .tiles_per_block = details.tiles_per_block(),
      .exact_geometry = list_of<std::vector<std::uint64_t>>(details.exact_geometry()),
      .variant = details.variant(),
      .passes = list_of<std::vector<std::string>>(details.passes())};
  for (const internal::KernelConfig::Dim& dim : details.dims())
    config.dims.push_back(
        {list_of<PerAxis<int>>(dim.axes()), dim.step(), dim.margin(), dim.limit()});
  for (const internal::KernelConfig::Map& map : details.maps()) {
    config.maps.push_back({list_of<PerAxis<int>>(map.axes()), list_of<PerAxis<Int>>(map.box()),
                           map.swizzle(), map.l2_promotion()});
  }
  if (!makes_sense(config)) fail(Code::kInternal, "the daemon sent a malformed recipe");
  return config;
}

KernelConfig from_wire(const v1::Recipe& recipe) {
  if (recipe.version() != kConfigVersion) {
    fail(Code::kUnimplemented,
         "the daemon sent a recipe of version {}, but this client knows version {}",
         recipe.version(), kConfigVersion);
  }
  internal::KernelConfig details;
  if (!details.ParseFromString(recipe.details()))
    fail(Code::kInternal, "the daemon sent a malformed recipe");
  return from_wire(recipe, details);
}

}  // namespace permuted
