#include "jit/planner/cost.hpp"

#include <cmath>
#include <functional>

#include "jit/planner/appraisal.hpp"
#include "jit/planner/strategy.hpp"

namespace permuted {
namespace {

// The middle of each extent's range, moved within that range towards a tensor of typical size.
PerAxis<double> guess_extents(const ProblemClass& problem_class) {
  PerAxis<double> extents;
  double shortfall =
      (problem_class.size == SizeClass::kLarge ? 200e6 : 4e6) / real(problem_class.element_bytes);
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis)
    shortfall /= extents.emplace_back(typical_extent(problem_class, {axis}));
  const auto open = static_cast<double>(
      std::ranges::count_if(problem_class.axes, std::not_fn(&AxisClass::is_exact)));
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const AxisClass& range = problem_class.axes[axis];
    if (range.is_exact()) continue;
    extents[axis] = std::clamp(extents[axis] * std::pow(shortfall, 1 / open),
                               real(range.min_extent), real(range.max_extent));
  }
  return extents;
}

// A few blocks spend their time waiting, once for each tile. The link to the host also serves a
// short read about as slowly as a long one. These two are estimates, and no part of the fit.
double waits_of_few_blocks(const Appraisal& appraisal) {
  constexpr double kWaitBytes = 64e3;
  constexpr double kLongRunBytes = 1e3;
  return kWaitBytes / (appraisal.chunks * kChunkBytes) +
         kLongRunBytes / appraisal.source_run().bytes;
}

double price(const Appraisal& appraisal, std::vector<Bill::Item>* items) {
  Bill bill(appraisal.problem_class.size, items);
  appraisal.choice.strategy->add_terms(appraisal, bill);
  return bill.total() +
         (appraisal.problem_class.stages.has_few_blocks ? waits_of_few_blocks(appraisal) : 0);
}

}  // namespace

// The limits overlap, but not perfectly, so they combine by the 8-norm, which is near their
// maximum.
double Bill::total() const {
  double sum = 0;
  for (const double time : times_) {
    const double fourth = time * time * time * time;
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

CostModel::CostModel(const ProblemClass& problem_class, const Architecture& architecture)
    : problem_class_(problem_class),
      architecture_(architecture),
      extents_(guess_extents(problem_class)) {}

double CostModel::estimate(const Choice& choice) const {
  const Tile tile = choice.strategy->sketch(problem_class_, choice);
  const std::vector<Loop> loops = choice.strategy->loops(problem_class_, choice);
  const Int blocks = resident_blocks(problem_class_, architecture_, choice, tile.shared_bytes);
  return price({problem_class_, extents_, choice, tile, loops, blocks}, nullptr);
}

double CostModel::cost(const Plan& plan, std::vector<Bill::Item>* items) const {
  return price({problem_class_, extents_, plan.choice, plan.tile, plan.loops, plan.blocks_per_sm},
               items);
}

}  // namespace permuted
