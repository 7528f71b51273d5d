// For an innermost axis that is contiguous on both sides, but not aligned. Threads realign its
// bytes in registers, with no shared memory.
#include <fmt/core.h>

#include "jit/codegen/constants.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/tile_estimate.hpp"
#include "jit/planner/windowed.hpp"
#include "jit/strategies/instance.hpp"

namespace permuted::strategies {
namespace direct {
namespace {

// The axes that may number a tile's rows: none (-1), the source's next, or the first that the
// destination's chain does not reach.
PerAxis<int> row_axes(const ProblemClass& problem_class) {
  PerAxis<int> axes{-1};
  if (problem_class.source_chain.size() > 1) axes.push_back(problem_class.source_chain[1]);
  const int beyond = std::min<int>(problem_class.destination_chain, kMaxWindowAxes);
  if (beyond < std::ssize(problem_class.axes) && !has_axis(axes, beyond)) axes.push_back(beyond);
  return axes;
}

void list_tiles(const ProblemClass& problem_class, Choice choice, int row_axis,
                const ChoiceSink& sink) {
  const PerAxis<int> columns =
      first_axes(row_axis < 0 ? problem_class.destination_chain
                              : std::min(problem_class.destination_chain, row_axis));
  const PerAxis<int> rest = first_axes(problem_class.axes.size());
  const bool follows_source =
      problem_class.source_chain.size() > 1 && row_axis == problem_class.source_chain[1];
  for (const Int chunks : {128, 256, 512}) {
    choice.threads = threads_for(chunks, chunks == 128 ? 1 : 2);
    for (Int rows = row_axis < 0 ? 1 : 2; rows <= (row_axis < 0 ? 1 : chunks / 2); rows *= 2) {
      const Int width = chunks / rows * kChunkBytes / problem_class.element_bytes;
      choice.destination.window = {{0}, width, width};
      choice.source.window = row_axis < 0 ? Window{} : Window{{row_axis}, rows, rows};
      grow_windows(problem_class, {},
                   {choice.source.window, follows_source ? problem_class.source_chain : rest,
                    follows_source ? 2 : static_cast<std::size_t>(row_axis + 1)},
                   {choice.destination.window, columns, 1});
      sink(choice);
    }
  }
}

void add_terms(const TileEstimate& estimate, CostSum& sum) {
  const Choice& choice = estimate.choice;
  const double axes =
      length_of(choice.source.window.axes) + length_of(choice.destination.window.axes);
  const double cell_bytes = estimate.extents[0] * real(estimate.problem_class.element_bytes);
  const double edges = estimate.row_edges();
  const double edge_elements = edges * estimate.chunk_elements;

  estimate.add_common(estimate.source_run(), {}, sum);
  sum.add(kIssueEdgeElements, edge_elements);
  sum.add(kThroughSplices, estimate.chunks_per_thread / estimate.fill);
  sum.add(kIssueDivisions, axes * estimate.index_work / estimate.fill);
  sum.add(kPassesLines, 2 * (5 + 512 / cell_bytes));
  sum.add(kWaitEdges, 1);
}

}  // namespace
}  // namespace direct

class Direct : public WindowedStrategy {
 public:
  Direct() : WindowedStrategy({.name = "direct"}) {}

  [[nodiscard]] std::optional<std::string> why_not(
      const ProblemClass& problem_class, const Architecture& /*architecture*/) const override {
    if (auto rule = why_no_chunks(problem_class)) return rule;
    if (problem_class.stages.changes_elements() || problem_class.stages.in_place)
      return "it neither converts nor pads, nor works in place";
    if (!problem_class.source_remap.empty())
      return "it reads pairs of chunks, which the source's layout parts";
    if (problem_class.source_chain[0] != 0 || problem_class.source_step != 1) {
      return "the innermost axis is not contiguous on both sides";
    }
    if (problem_class.element_bytes == kChunkBytes)
      return "everything is aligned, so there is nothing to realign";
    if (problem_class.axes[0].min_extent * problem_class.element_bytes < kChunkBytes &&
        problem_class.axes.size() > 1) {
      return fmt::format("the innermost axis may be shorter than {} bytes", kChunkBytes);
    }
    return std::nullopt;
  }

  void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const override {
    for (const int row_axis : direct::row_axes(problem_class))
      direct::list_tiles(problem_class, {.strategy = this, .boundary_bytes = kSectorBytes},
                         row_axis, sink);
  }

  // The kernel shifts each row's tiles back to an aligned address, so the row's end may need one
  // more tile.
  [[nodiscard]] std::vector<Loop> loops(const ProblemClass& problem_class,
                                        const Choice& choice) const override {
    std::vector<Loop> all = window_loops(problem_class, choice);
    for (Loop& loop : all) {
      if (loop.destination_window_step > 0)
        loop.dim.margin = (choice.boundary_bytes - 1) / problem_class.element_bytes;
    }
    return all;
  }

  [[nodiscard]] Int registers(const ProblemClass&, const Choice&) const override { return 56; }

  void add_terms(const TileEstimate& estimate, CostSum& sum) const override {
    direct::add_terms(estimate, sum);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    WindowedStrategy::add_constants(plan, constants);
    constants.number("kBoundaryBytes", plan.choice.boundary_bytes);
  }
};

template const Strategy* instance_of<Direct>();

}  // namespace permuted::strategies
