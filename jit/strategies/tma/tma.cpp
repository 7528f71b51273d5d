// For aligned views of up to 5 axes, on sm_90 and later. The copy engine moves boxes to and from
// shared memory, and threads touch the data only to transpose it there.
#include <fmt/format.h>

#include "jit/codegen/constants.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/tile_estimate.hpp"
#include "jit/strategies/instance.hpp"
#include "jit/strategies/tma/boxes.hpp"

namespace permuted::strategies {
namespace tma {
namespace {

// TMA needs no realigning, and takes a row as one unit.
TileRows rows_of_box(const ProblemClass& problem_class, const PerAxis<Int>& box) {
  TileRows rows{.tile_bytes = saturating_product(box) * problem_class.element_bytes};
  const int across = problem_class.source_chain[0];
  rows.source_unit_bytes = rows.source_row_bytes = box[across] * problem_class.element_bytes;
  rows.destination_unit_bytes = rows.destination_row_bytes = box[0] * problem_class.element_bytes;
  rows.source_rows = rows.tile_bytes / rows.source_row_bytes;
  rows.destination_rows = rows.tile_bytes / rows.destination_row_bytes;
  rows.source_alignment =
      row_alignment(problem_class, {across}, {}, rows.source_row_bytes,
                    problem_class.source_alignment, &AxisClass::source_stride_multiple);
  rows.destination_alignment =
      row_alignment(problem_class, {0}, {}, rows.destination_row_bytes,
                    problem_class.destination_alignment, &AxisClass::destination_stride_multiple);
  return rows;
}

void add_terms(const TileEstimate& estimate, CostSum& sum) {
  const Images images = plan_images(estimate.problem_class, estimate.choice);
  const double box_rows =
      (1 / real(images.source.column_bytes) + 1 / real(images.destination.column_bytes)) /
      estimate.fill;
  const double turns = images.transposes ? 1 : 0;
  const double turned_elements = turns * estimate.chunk_elements / estimate.fill;

  estimate.add_common(estimate.source_run(), {.phases = turns, .passes = turned_elements}, sum);
  sum.add(kThroughTma, 1);
  sum.add(kIssueBoxRows, box_rows);
  sum.add(kIssueGathers, turned_elements);
}

void add_constants(const Plan& plan, Constants& constants) {
  const Images images = plan_images(plan.problem_class(), plan.choice);
  const auto image = [&](std::string_view name, const BoxImage& side) {
    constants.alias(
        name, fmt::format("BoxImage<Plan, {}, {}, {}, {}>", side.column_bytes, side.column_pitch,
                          side.map.swizzle, fmt::join(side.map.axes, ", ")));
  };
  PerAxis<int> loop_axes;
  for (const Loop& loop : plan.loops) loop_axes.push_back(loop.dim.axes[0]);
  constants.number("kRank", std::ssize(loop_axes));
  constants.type("LoopAxes", "Numbers", loop_axes);
  constants.type("Box", "Numbers", plan.choice.box);
  constants.number("kTilesPerBlock", plan.choice.tiles_per_block);
  constants.number("kSecondBuffer", images.second_buffer);
  constants.flag("kTransposes", images.transposes);
  constants.flag("kHasRowEnds", images.has_row_ends);
  image("SourceImage", images.source);
  image("DestinationImage", images.destination);
}

std::string describe_image(std::string_view verb, const BoxImage& image) {
  return fmt::format(
      "{} {} x ({}) boxes over the axes ({}), {}", verb, image.bytes / image.column_pitch,
      fmt::join(image.map.box, ", "), fmt::join(image.map.axes, ", "),
      image.map.swizzle == 0 ? "unswizzled"
                             : fmt::format("with the {}-byte swizzle", image.column_bytes));
}

}  // namespace
}  // namespace tma

class Tma : public Strategy {
 public:
  // Each launch encodes two tensor maps on the host, a cost that only a large tensor hides.
  Tma()
      : Strategy({.name = "tma",
                  .can_prefetch = true,
                  .tuned_plans = 6,
                  .least_size = SizeClass::kLarge,
                  .lead = 1.01,
                  .uncounted_cost = "its tensor maps"}) {}

  [[nodiscard]] std::optional<std::string> why_not(
      const ProblemClass& problem_class, const Architecture& architecture) const override {
    if (auto rule = why_no_runs(problem_class)) return rule;
    return tma::why_no_boxes(problem_class, architecture);
  }

  void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const override {
    tma::list_boxes(*this, problem_class, sink);
  }

  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override {
    return {.rows = tma::rows_of_box(problem_class, choice.box),
            .shared_bytes = tma::plan_images(problem_class, choice).shared_bytes};
  }

  [[nodiscard]] std::vector<Loop> loops(const ProblemClass& problem_class,
                                        const Choice& choice) const override {
    std::vector<Loop> all;
    all.reserve(choice.box.size());
    for (int axis = 0; axis < std::ssize(choice.box); ++axis)
      all.push_back({.dim = {.axes = {axis}, .step = choice.box[axis]}});
    sort_loops(problem_class, choice.order, all);
    return all;
  }

  [[nodiscard]] std::vector<PerAxis<int>> dim_groups(const ProblemClass&,
                                                     const Choice& choice) const override {
    return {first_axes(choice.box.size())};
  }

  [[nodiscard]] std::vector<MapConfig> maps(const ProblemClass& problem_class,
                                            const Choice& choice) const override {
    const tma::Images images = tma::plan_images(problem_class, choice);
    return {images.source.map, images.destination.map};
  }

  // A thread holds a square of elements that is one chunk wide.
  [[nodiscard]] Int registers(const ProblemClass& problem_class, const Choice&) const override {
    return 40 + 80 / problem_class.element_bytes / 8 * 8;
  }

  void add_terms(const TileEstimate& estimate, CostSum& sum) const override {
    tma::add_terms(estimate, sum);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    tma::add_constants(plan, constants);
  }

  [[nodiscard]] std::string describe_tile(const Choice& choice) const override {
    return fmt::format("box=[{}] tiles={} threads={} order={}", fmt::join(choice.box, ","),
                       choice.tiles_per_block, choice.threads, to_string(choice.order));
  }

  [[nodiscard]] std::vector<std::string> explain(const Plan& plan) const override {
    const tma::Images images = tma::plan_images(plan.problem_class(), plan.choice);
    return {tma::describe_image("loads", images.source),
            tma::describe_image("stores", images.destination)};
  }
};

template const Strategy* instance_of<Tma>();

}  // namespace permuted::strategies
