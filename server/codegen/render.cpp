#include "server/codegen/render.hpp"

#include <fmt/format.h>

#include "server/plan/candidates.hpp"

namespace permuted {
namespace {

// The members of the generated struct.
class Members {
 public:
  void number(std::string_view name, Int value) {
    text_ += fmt::format("  static constexpr {} {} = {};\n", value < 0 ? "int" : "unsigned", name,
                         value);
  }
  void flag(std::string_view name, bool value) {
    text_ += fmt::format("  static constexpr bool {} = {};\n", name, value);
  }
  template <class Arguments>
  void type(std::string_view name, std::string_view pattern, const Arguments& arguments) {
    alias(name, fmt::format("{}<{}>", pattern, fmt::join(arguments, ", ")));
  }
  void alias(std::string_view name, std::string_view type) {
    text_ += fmt::format("  using {} = {};\n", name, type);
  }
  void window(std::string_view name, Int first_slot, const Window& window) {
    type(name, "Window",
         PerAxis<Int>{first_slot, std::ssize(window.axes), window.size, window.step});
  }
  void layout(std::string_view name, const Modes& modes) {
    std::vector<std::string> arguments;
    for (const Mode& mode : modes)
      arguments.push_back(fmt::format("Mode<{}, {}>", mode.extent, mode.stride));
    type(name, "StaticLayout", arguments);
  }

  void remap(std::string_view name, const Remap& remap) {
    std::vector<std::string> stages;
    for (const auto& [offset, modes, swizzle] : remap.stages) {
      std::string digits;
      for (const Mode& mode : modes)
        digits += fmt::format(", Digit<{}, {}>", mode.extent, mode.stride);
      stages.push_back(fmt::format("RemapStage<{}, Swizzle<{}, {}, {}>{}>", offset, swizzle.bits(),
                                   swizzle.base(), swizzle.shift(), digits));
    }
    type(name, "Remap", stages);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_common(Members& members, const Plan& plan) {
  const ProblemClass& facts = plan.recipe.problem_class;
  members.alias("Index", facts.index_bytes == 4 ? "U32" : "U64");
  members.number("kElementBytes", facts.element_bytes);
  members.number("kDestinationElementBytes", facts.destination_element_bytes);
  members.number("kThreads", plan.recipe.threads);
  members.number("kBlocksPerSm", plan.blocks_per_sm);
  members.number("kSlots", std::ssize(plan.recipe.slots));
  members.remap("SourceRemap", facts.source_remap);
  members.remap("DestinationRemap", facts.destination_remap);
}

void add_windows(Members& members, const Plan& plan) {
  std::vector<std::string> loops;
  for (const Loop& loop : plan.loops) {
    loops.push_back(
        fmt::format("Loop<{}, {}>", loop.source_window_step, loop.destination_window_step));
  }
  members.type("Grid", "LoopNest", loops);
  members.window("SourceWindow", plan.source_window_slot, plan.choice.source.window);
  members.window("DestinationWindow", plan.destination_window_slot, plan.choice.destination.window);
}

void add_stores(Members& members, const ProblemClass& facts) {
  const Int elements = elements_per_store(facts);
  const bool knows_step = elements > 1 && facts.inner_source_step;
  members.number("kElementsPerStore", elements);
  members.flag("kKnowsSourceStep", knows_step);
  members.number("kSourceStepBytes",
                 knows_step ? *facts.inner_source_step * facts.element_bytes : 0);
}

void add_rows(Members& members, const Plan& plan) {
  const auto whole_axes = [&](std::string_view name, Int first_slot, const PerAxis<int>& axes) {
    PerAxis<Int> arguments{first_slot};
    for (const int axis : axes)
      arguments.push_back(plan.recipe.problem_class.axes[axis].min_extent);
    members.type(name, "WholeAxes", arguments);
  };
  const Choice& choice = plan.choice;
  whole_axes("SourceRowAxes", plan.source_row_slot, only_in(choice.destination, choice.source));
  whole_axes("DestinationRowAxes", plan.destination_row_slot,
             only_in(choice.source, choice.destination));
  whole_axes("DestinationUnitAxes", plan.destination_unit_slot,
             unit_axes(plan.recipe.problem_class, choice));
  members.flag("kPrefetches", choice.prefetches);
  members.flag("kSharedWindow", choice.shares_window);
  members.number("kSourceUnitBytes", plan.rows.source_unit_bytes);
  members.number("kDestinationUnitBytes", plan.rows.destination_unit_bytes);
  members.flag("kRealignsSource", plan.rows.realigns_source);
  members.flag("kRealignsDestination", plan.rows.realigns_destination);
  members.number("kFetchChunks", plan.rows.fetch_chunks);
  members.number("kStoreChunks", plan.rows.realigns_destination ? plan.rows.store_chunks : 0);
  members.number("kStagePitch", plan.rows.stage_pitch());
}

void add_gather(Members& members, const Gather& gather) {
  members.number("kSegmentElements", gather.segment_elements);
  members.layout("SourceRowOfPosition", gather.source_row_of_position);
  members.layout("ByteOfPosition", gather.byte_of_position);
  members.layout("ByteOfSegment", gather.byte_of_segment);
  members.number("kThreadsAlongSegment", gather.threads_along);
  members.number("kThreadsAcrossSegments", gather.threads_across);
  members.number("kFetchPitch", gather.padding.pitch);
  members.number("kRowsPerPad", gather.padding.rows_per_pad);
  members.number("kBytesPerPad", gather.padding.bytes_per_pad);
  members.flag("kTabulatesPlaces", gather.tabulates_places);
  members.number("kTableOffset", gather.table_offset);
  members.number("kStageOffset", gather.stage_offset);
}

void add_tma(Members& members, const Plan& plan) {
  const auto image = [&](std::string_view name, const TileImage& side) {
    members.alias(
        name, fmt::format("TileImage<Plan, {}, {}, {}, {}>", side.column_bytes, side.column_pitch,
                          side.map.swizzle, fmt::join(side.map.axes, ", ")));
  };
  PerAxis<int> loop_axes;
  for (const Loop& loop : plan.loops) loop_axes.push_back(loop.slot.axes[0]);
  members.number("kRank", std::ssize(loop_axes));
  members.type("LoopAxes", "Numbers", loop_axes);
  members.type("Box", "Numbers", plan.choice.box);
  members.number("kTilesPerBlock", plan.choice.tiles_per_block);
  members.number("kSecondBuffer", plan.tma.second_buffer);
  members.flag("kHasRowEnds", plan.tma.has_row_ends);
  image("SourceImage", plan.tma.source);
  image("DestinationImage", plan.tma.destination);
}

std::string constant_of(numbers::Format format) {
  constexpr std::array kNames{"None", "Float64", "Float32", "Float16", "Bfloat16",
                              "E4M3", "E5M2",    "Uint8",   "Int8",    "Int32"};
  return fmt::format("Format::k{}", kNames.at(format));
}

void add_stages(Members& members, const Plan& plan) {
  const Stages& stages = plan.recipe.problem_class.stages;
  if (const Conversion& cast = stages.conversion; cast.exists()) {
    const auto factor = [](const Factor& each) {
      return fmt::format("Factor<{}, {}>", each.exists, constant_of(each.format));
    };
    members.alias("Conversion",
                  fmt::format("Convert<{}, {}, {}, {}, {}, {}, {}, {}>",
                              cast.works_in_double() ? "double" : "float", constant_of(cast.from),
                              constant_of(cast.to), cast.parts, cast.conjugates, cast.saturates,
                              factor(cast.scale), factor(cast.bias)));
  }
  members.number("kLanePairs", std::ssize(stages.lane_pairs()));
  members.number("kFirstGuardPair", stages.conversion.has_tensors() ? 1 : 0);
  members.number("kGuards", stages.guards);
  members.number("kPairsInRow", pairs_in_row(plan.recipe.problem_class, plan.choice));
  members.flag("kCrops", stages.crops);
  members.flag("kInPlace", stages.in_place);
  members.flag("kHasPages", stages.has_pages);
  members.number("kSourceIndexBytes", stages.source_index_bytes);
  members.number("kDestinationIndexBytes", stages.destination_index_bytes);
}

void add_strategy(Members& members, const Plan& plan) {
  const Strategy strategy = plan.choice.strategy;
  if (strategy == Strategy::kTma) return add_tma(members, plan);
  add_windows(members, plan);
  if (strategy == Strategy::kGeneric) return add_stores(members, plan.recipe.problem_class);
  members.number("kBoundaryBytes", plan.choice.boundary_bytes);
  if (strategy == Strategy::kDirect) return;
  add_rows(members, plan);
  add_gather(members, plan.gather);
}

constexpr std::string_view kSource = R"(#include "{function}.cuh"

using namespace permuted::device;

struct Plan : Plain {{
{members}}};

extern "C" __global__ __launch_bounds__(Plan::kThreads, Plan::kBlocksPerSm) void
{entry}({tensors},
    const __grid_constant__ Geometry<Plan::Index, Plan::kSlots> geometry{rest}
}}
)";

constexpr std::string_view kPlainRest = R"() {{
  {}<Plan>({{source, destination, geometry}});)";

constexpr std::string_view kTmaRest = R"(,
    const __grid_constant__ tma::TensorMap source_map,
    const __grid_constant__ tma::TensorMap destination_map) {{
  {}<Plan>({{source, destination, geometry}}, source_map, destination_map);)";

constexpr std::string_view kStagedRest = R"(,
    const __grid_constant__ permuted::StageValues values,
    const __grid_constant__ LaneGeometries<Plan> lanes,
    const Byte* __restrict__ scale, const Byte* __restrict__ bias,
    const Byte* __restrict__ source_pages, const Byte* __restrict__ destination_pages) {{
  Tensors<Plan> tensors = {{source{0}, destination{0}, geometry,
      static_cast<U32>(get_group_id(0)), &values, lanes.pairs, scale, bias}};
  if (turn_to_page(tensors, source_pages, destination_pages)) {1}<Plan>(tensors);)";

std::string tensor_parameters(const Stages& stages) {
  if (stages.list_capacity == 0)
    return fmt::format("const Byte*{0} source, Byte*{0} destination",
                       stages.in_place ? "" : " __restrict__");
  return fmt::format(
      "const __grid_constant__ PointerList<const Byte*, {0}> source,\n"
      "    const __grid_constant__ PointerList<Byte*, {0}> destination",
      stages.list_capacity);
}

}  // namespace

std::string render_source(const Plan& plan) {
  const Stages& stages = plan.recipe.problem_class.stages;
  Members members;
  add_common(members, plan);
  add_strategy(members, plan);
  if (stages.exist()) add_stages(members, plan);
  const bool is_tma = plan.choice.strategy == Strategy::kTma;
  const std::string_view function = !is_tma               ? to_string(plan.choice.strategy)
                                    : plan.tma.transposes ? "tma_transpose"
                                                          : "tma_copy";
  const std::string_view item = stages.list_capacity == 0 ? "" : ".items[tensor_of_block(values)]";
  const std::string rest = is_tma           ? fmt::format(kTmaRest, function)
                           : stages.exist() ? fmt::format(kStagedRest, item, function)
                                            : fmt::format(kPlainRest, function);
  return fmt::format(kSource, fmt::arg("function", function), fmt::arg("members", members.text()),
                     fmt::arg("entry", plan.recipe.entry),
                     fmt::arg("tensors", tensor_parameters(stages)), fmt::arg("rest", rest));
}

}  // namespace permuted
