#include "server/plan/cost.hpp"

#include <cmath>
#include <numeric>

#include "server/plan/candidates.hpp"

namespace permuted {
namespace {

double real(Int value) { return static_cast<double>(value); }

double covered(const ProblemClass& facts, const Choice& choice, int axis) {
  for (const TileSide* side : {&choice.source, &choice.destination}) {
    if (has_axis(side->whole, axis)) return real(facts.axes[axis].min_extent);
    double left = real(side->window.step);
    for (const int member : side->window.axes) {
      const double extent = typical_extent(facts, {member});
      if (member == axis) return std::clamp(left, 1.0, extent);
      left /= extent;
    }
  }
  return 1;
}

double run_bytes(const ProblemClass& facts, const Choice& choice, const PerAxis<int>& chain) {
  double bytes = real(facts.element_bytes);
  for (const int axis : chain) {
    const double part = covered(facts, choice, axis);
    bytes *= part;
    if (part < typical_extent(facts, {axis})) break;
  }
  return bytes;
}

double price(const ProblemClass& facts, const Choice& choice, const TileRows& rows, double ways) {
  PerAxis<int> destination(facts.destination_chain);
  std::iota(destination.begin(), destination.end(), 0);
  const double source_run = run_bytes(facts, choice, facts.source_chain);
  const double destination_run = run_bytes(facts, choice, destination);
  const double overlap = real(choice.destination.window.size) / real(choice.destination.window.step);
  const double fill = window_fill(facts, choice.source.window) * window_fill(facts, choice.destination.window) / overlap;
  double cost = 1 + (rows.source_alignment >= 64 ? 10 : 24) / source_run + 12 / destination_run + 0.15 * (1 / fill - 1);
  const double elements = real(kChunkBytes / facts.element_bytes);
  if (choice.strategy == Strategy::kGeneric) return cost + 0.02 + 0.1 * (elements - 1);
  const double shared = choice.boundary_bytes > 1 ? typical_extent(facts, choice.destination.window.axes) * real(rows.destination_unit_bytes) : real(rows.destination_row_bytes) * window_fill(facts, choice.destination.window);
  if (rows.destination_alignment < kSectorBytes) cost += 64 / shared;
  cost += 0.01 * std::abs(std::log2(real(rows.tile_bytes) * fill / (facts.size == SizeClass::kLarge ? 16384 : 8192)));
  if (choice.strategy == Strategy::kDirect) return cost + (facts.element_bytes < 16 ? 0.03 : 0);
  cost += 0.02 * (rows.realigns_destination ? 1 : 0) + 0.1 * (real(rows.fetched_bytes()) / real(rows.tile_bytes) - 1);
  return cost + 0.002 * std::max(elements, 4.0) * (ways - 1);
}

}  // namespace

double estimate_cost(const ProblemClass& facts, const Architecture&, const Choice& choice) {
  return price(facts, choice, rows_of(facts, choice), 1);
}

double cost_of(const Plan& plan, const Architecture&) {
  return price(plan.recipe.problem_class, plan.choice, plan.rows, plan.gather.conflict_ways);
}

}  // namespace permuted
