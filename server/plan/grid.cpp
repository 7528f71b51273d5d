#include "server/plan/grid.hpp"

namespace permuted {
namespace {

// The elements that lie inside each axis along a chain. Axes off the chain follow those on it.
PerAxis<double> depths_along(const ProblemClass& facts, const PerAxis<int>& chain) {
  PerAxis<double> depths(facts.axes.size(), typical_extent(facts, chain));
  double depth = 1;
  for (const int axis : chain) {
    depths[axis] = depth;
    depth *= typical_extent(facts, {axis});
  }
  return depths;
}

// Takes loops in destination order.
void sort_loops(const ProblemClass& facts, Order order, std::vector<Loop>& loops) {
  if (order == Order::kDestination) return;
  const PerAxis<double> in_source = depths_along(facts, facts.source_chain);
  const PerAxis<double> in_destination = depths_along(facts, first_axes(facts.axes.size()));
  std::ranges::stable_sort(loops, {}, [&](const Loop& loop) {
    const int axis = loop.slot.axes[0];
    // A window's step counts on its own side only, and a box's on both.
    const double source =
        in_source[axis] *
        static_cast<double>(loop.destination_window_step > 0 ? 1 : loop.slot.step);
    const double destination =
        in_destination[axis] *
        static_cast<double>(loop.source_window_step > 0 ? 1 : loop.slot.step);
    return order == Order::kSource ? source : std::min(source, destination);
  });
}

Loop window_loop(const Choice& choice, bool is_source, Int tiles_per_step, Int limit) {
  const Window& window = (is_source ? choice.source : choice.destination).window;
  const Int step = window.step * tiles_per_step;
  Loop loop{.slot = {.axes = window.axes, .step = step, .margin = 0, .limit = limit}};
  (is_source ? loop.source_window_step : loop.destination_window_step) = step;
  return loop;
}

std::vector<Loop> box_loops(const ProblemClass& facts, const Choice& choice) {
  std::vector<Loop> loops;
  loops.reserve(choice.box.size());
  for (int axis = 0; axis < std::ssize(choice.box); ++axis)
    loops.push_back({.slot = {.axes = {axis}, .step = choice.box[axis]}});
  sort_loops(facts, choice.order, loops);
  return loops;
}

}  // namespace

std::vector<Loop> plan_loops(const ProblemClass& facts, const Choice& choice) {
  if (choice.strategy == Strategy::kTma) return box_loops(facts, choice);
  std::vector<Loop> loops;
  loops.reserve(facts.axes.size() + 2);
  for (int axis = 0; axis < std::ssize(facts.axes); ++axis) {
    bool is_outside = true;
    for (const bool is_source : {false, true}) {
      const TileSide& side = is_source ? choice.source : choice.destination;
      is_outside &= !has_axis(side.whole, axis) && !has_axis(side.window.axes, axis);
      if (side.window.exists() && side.window.axes[0] == axis)
        loops.push_back(window_loop(choice, is_source, choice.group, kMaxSpanBytes));
    }
    if (is_outside) loops.push_back({.slot = {.axes = {axis}}});
  }
  sort_loops(facts, choice.order, loops);
  for (const bool is_source : {true, false}) {
    if (choice.group == 1 || !(is_source ? choice.source : choice.destination).window.exists())
      continue;
    loops.insert(loops.begin(), window_loop(choice, is_source, 1, choice.group));
  }
  if (loops.empty()) loops.push_back({.slot = {.axes = {0}, .limit = 1}});

  // The direct kernel moves its rows back to a boundary, so their ends may need one more tile.
  for (Loop& loop : loops) {
    if (choice.strategy == Strategy::kDirect && loop.destination_window_step > 0) {
      loop.slot.margin = (choice.boundary_bytes - 1) / facts.element_bytes;
    }
  }
  return loops;
}

}  // namespace permuted
