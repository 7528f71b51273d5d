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
    text_ += fmt::format("  using {} = permuted::{};\n", name, type);
  }
  void window(std::string_view name, Int first_slot, const Window& window) {
    type(name, "Window",
         PerAxis<Int>{first_slot, std::ssize(window.axes), window.size, window.step});
  }
  void layout(std::string_view name, const Modes& modes) {
    std::vector<std::string> arguments;
    for (const Mode& mode : modes)
      arguments.push_back(fmt::format("permuted::Mode<{}, {}>", mode.extent, mode.stride));
    type(name, "StaticLayout", arguments);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_common(Members& members, const Plan& plan) {
  const ProblemClass& facts = plan.recipe.problem_class;
  members.alias("Index", facts.index_bytes == 4 ? "U32" : "U64");
  members.number("kElementBytes", facts.element_bytes);
  members.number("kThreads", plan.recipe.threads);
  members.number("kBlocksPerSm", plan.blocks_per_sm);
  members.number("kSlots", std::ssize(plan.recipe.slots));
  std::vector<std::string> loops;
  for (const Loop& loop : plan.loops) {
    loops.push_back(fmt::format("permuted::Loop<{}, {}>", loop.source_window_step,
                                loop.destination_window_step));
  }
  members.type("Grid", "Grid", loops);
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

constexpr std::string_view kSource = R"(#include "{strategy}.cuh"

struct Plan {{
{members}}};

PERMUTED_KERNEL(Plan::kThreads, Plan::kBlocksPerSm)
{entry}(const permuted::Byte* __restrict__ source, permuted::Byte* __restrict__ destination,
    const permuted::Geometry<Plan::Index, Plan::kSlots> geometry) {{
  permuted::{strategy}<Plan>({{source, destination, geometry}});
}}
)";

}  // namespace

std::string render_source(const Plan& plan) {
  Members members;
  add_common(members, plan);
  if (plan.choice.strategy == Strategy::kGeneric) {
    add_stores(members, plan.recipe.problem_class);
  } else {
    members.number("kBoundaryBytes", plan.choice.boundary_bytes);
  }
  if (plan.choice.strategy == Strategy::kTiled) {
    add_rows(members, plan);
    add_gather(members, plan.gather);
  }
  return fmt::format(kSource, fmt::arg("strategy", to_string(plan.choice.strategy)),
                     fmt::arg("members", members.text()), fmt::arg("entry", plan.recipe.entry));
}

}  // namespace permuted
