#include "server/plan/grid.hpp"

namespace permuted {
namespace {

// A loop, and how far out its first axis lies on each side.
struct Ranked {
  Loop loop;
  double source_depth = 0;
  double destination_depth = 0;
};

// The elements inside an axis on each side. Axes off the source's chain follow those on it.
Ranked ranked(const ProblemClass& facts, Loop loop) {
  const int first = loop.slot.axes[0];
  Ranked result{std::move(loop), 1, 1};
  for (int axis = 0; axis < first; ++axis) result.destination_depth *= typical_extent(facts, {axis});
  for (const int axis : facts.source_chain) {
    if (axis == first) break;
    result.source_depth *= typical_extent(facts, {axis});
  }
  result.source_depth *= static_cast<double>(std::max<Int>(result.loop.source_window_step, 1));
  result.destination_depth *= static_cast<double>(std::max<Int>(result.loop.destination_window_step, 1));
  return result;
}

void sort_loops(const ProblemClass& facts, Order order, std::vector<Loop>& loops) {
  std::ranges::sort(loops, {}, [](const Loop& loop) { return loop.slot.axes[0]; });
  if (order == Order::kDestination) return;
  std::ranges::stable_sort(loops, {}, [&](const Loop& loop) {
    const Ranked depths = ranked(facts, loop);
    return order == Order::kSource ? depths.source_depth : std::min(depths.source_depth, depths.destination_depth);
  });
}

Loop window_loop(const Choice& choice, bool is_source, Int tiles_per_step, Int limit) {
  const Window& window = (is_source ? choice.source : choice.destination).window;
  const Int step = window.step * tiles_per_step;
  Loop loop{.slot = {.axes = window.axes, .step = step, .margin = 0, .limit = limit}};
  (is_source ? loop.source_window_step : loop.destination_window_step) = step;
  return loop;
}

}  // namespace

std::vector<Loop> plan_loops(const ProblemClass& facts, const Choice& choice) {
  std::vector<Loop> inner;
  std::vector<Loop> outer;
  for (const bool is_source : {false, true}) {
    if (!(is_source ? choice.source : choice.destination).window.exists()) continue;
    if (choice.group > 1) inner.push_back(window_loop(choice, is_source, 1, choice.group));
    outer.push_back(window_loop(choice, is_source, choice.group, kMaxSpanBytes));
  }
  for (int axis = 0; axis < std::ssize(facts.axes); ++axis) {
    const auto holds = [axis](const TileSide& side) { return has_axis(side.whole, axis) || has_axis(side.window.axes, axis); };
    if (!holds(choice.source) && !holds(choice.destination)) outer.push_back({.slot = {.axes = {axis}}});
  }
  sort_loops(facts, choice.order, outer);
  inner.insert(inner.end(), outer.begin(), outer.end());
  if (inner.empty()) inner.push_back({.slot = {.axes = {0}, .limit = 1}});

  // The direct kernel moves its rows back to a boundary, so their ends may need one more tile.
  for (Loop& loop : inner) {
    if (choice.strategy == Strategy::kDirect && loop.destination_window_step > 0) {
      loop.slot.margin = (choice.boundary_bytes - 1) / facts.element_bytes;
    }
  }
  return inner;
}

}  // namespace permuted
