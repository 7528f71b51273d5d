#include "jit/planner/windowed.hpp"

#include <fmt/format.h>

#include "jit/codegen/constants.hpp"

namespace permuted {
namespace {

constexpr double kFullEnough = 0.96;

std::string describe_side(const TileSide& side) {
  std::string text = fmt::format("[{}]", fmt::join(side.whole, ","));
  if (!side.window.exists()) return text;
  return text + fmt::format("+{}of[{}]", side.window.size, fmt::join(side.window.axes, ","));
}

// A group of tiles may reach past the end, even where single tiles divide the window's axes.
std::string window_type(const Plan& plan, Int first_dim, const Window& window) {
  const std::string_view overhang = plan.choice.group > 1 ? "kWholeOverhang"
                                    : divides_evenly(plan.problem_class(), window)
                                        ? "kNoOverhang"
                                        : "kPartialOverhang";
  return fmt::format("Window<{}, {}, {}, {}, {}>", first_dim, window.axes.size(), window.size,
                     window.step, overhang);
}

}  // namespace

Tile WindowedStrategy::lay_out(const ProblemClass& problem_class, const Choice& choice) const {
  return {.rows = rows_of(problem_class, choice)};
}

std::vector<Loop> WindowedStrategy::loops(const ProblemClass& problem_class,
                                          const Choice& choice) const {
  return window_loops(problem_class, choice);
}

std::vector<PerAxis<int>> WindowedStrategy::dim_groups(const ProblemClass& /*problem_class*/,
                                                       const Choice& choice) const {
  return {choice.source.window.axes, choice.destination.window.axes};
}

void WindowedStrategy::add_constants(const Plan& plan, Constants& constants) const {
  std::vector<std::string> digits;
  for (const Loop& loop : plan.loops) {
    digits.push_back(
        fmt::format("Loop<{}, {}>", loop.source_window_step, loop.destination_window_step));
  }
  constants.type("Grid", "LoopNest", digits);
  constants.alias("SourceWindow",
                  window_type(plan, plan.first_dims[kSourceWindowDims], plan.choice.source.window));
  constants.alias("DestinationWindow", window_type(plan, plan.first_dims[kDestinationWindowDims],
                                                   plan.choice.destination.window));
}

std::string WindowedStrategy::describe_tile(const Choice& choice) const {
  return fmt::format("source={}{} destination={} threads={} boundary={} order={}/{}",
                     describe_side(choice.source), choice.shares_window ? "+shared" : "",
                     describe_side(choice.destination), choice.threads, choice.boundary_bytes,
                     to_string(choice.order), choice.group);
}

Int threads_for(Int chunks, Int per_thread) {
  return std::clamp<Int>(round_up(ceil_div(chunks, per_thread), 64), 64, 1024);
}

void grow_windows(const ProblemClass& problem_class, const PerAxis<int>& whole, Growth a,
                  Growth b) {
  const auto fill_if_growing = [&](const Growth& growth, const Growth& other) {
    if (!growth.window.exists() || growth.next >= growth.chain.size()) return 1.0;
    const int axis = growth.chain[growth.next];
    const bool is_taken = has_axis(whole, axis) || has_axis(other.window.axes, axis);
    if (is_taken || growth.window.axes.size() == kMaxWindowAxes) return 1.0;
    return window_fill(problem_class, growth.window);
  };
  while (true) {
    const double fill_a = fill_if_growing(a, b);
    const double fill_b = fill_if_growing(b, a);
    if (std::min(fill_a, fill_b) >= kFullEnough) return;
    Growth& growth = fill_a < fill_b ? a : b;
    growth.window.axes.push_back(growth.chain[growth.next++]);
  }
}

}  // namespace permuted
