#include "jit/planner/grid.hpp"

namespace permuted {
namespace {

// For each axis of a chain, the product of the extents of the axes inside it. An axis that is not
// in the chain counts as lying outside all of the chain.
PerAxis<double> depths_along(const ProblemClass& problem_class, const PerAxis<int>& chain) {
  PerAxis<double> depths(problem_class.axes.size(), typical_extent(problem_class, chain));
  double depth = 1;
  for (const int axis : chain) {
    depths[axis] = depth;
    depth *= typical_extent(problem_class, {axis});
  }
  return depths;
}

Loop window_loop(const Choice& choice, bool is_source, Int tiles_per_step, Int limit) {
  const Window& window = (is_source ? choice.source : choice.destination).window;
  const Int step = window.step * tiles_per_step;
  Loop loop{.dim = {.axes = window.axes, .step = step, .margin = 0, .limit = limit}};
  (is_source ? loop.source_window_step : loop.destination_window_step) = step;
  return loop;
}

}  // namespace

void sort_loops(const ProblemClass& problem_class, Order order, std::vector<Loop>& loops) {
  if (order == Order::kByDestination) return;
  const PerAxis<double> in_source = depths_along(problem_class, source_order(problem_class));
  const PerAxis<double> in_destination =
      depths_along(problem_class, first_axes(problem_class.axes.size()));
  std::ranges::stable_sort(loops, {}, [&](const Loop& loop) {
    const int axis = loop.dim.axes[0];
    // A window's step counts on its own side only, and a box's on both.
    const double source =
        in_source[axis] * static_cast<double>(loop.destination_window_step > 0 ? 1 : loop.dim.step);
    const double destination =
        in_destination[axis] * static_cast<double>(loop.source_window_step > 0 ? 1 : loop.dim.step);
    return order == Order::kBySource ? source : std::min(source, destination);
  });
}

std::vector<Loop> window_loops(const ProblemClass& problem_class, const Choice& choice) {
  std::vector<Loop> loops;
  loops.reserve(problem_class.axes.size() + 2);
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis) {
    bool is_outside = true;
    for (const bool is_source : {false, true}) {
      const TileSide& side = is_source ? choice.source : choice.destination;
      is_outside &= !has_axis(side.whole, axis) && !has_axis(side.window.axes, axis);
      if (side.window.exists() && side.window.axes[0] == axis)
        loops.push_back(window_loop(choice, is_source, choice.group, kMaxSpanBytes));
    }
    if (is_outside) loops.push_back({.dim = {.axes = {axis}}});
  }
  sort_loops(problem_class, choice.order, loops);
  for (const bool is_source : {true, false}) {
    if (choice.group == 1 || !(is_source ? choice.source : choice.destination).window.exists())
      continue;
    loops.insert(loops.begin(), window_loop(choice, is_source, 1, choice.group));
  }
  if (loops.empty()) loops.push_back({.dim = {.axes = {0}, .limit = 1}});

  return loops;
}

}  // namespace permuted
