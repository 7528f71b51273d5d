#include "jit/planner/cost.hpp"

#include <cmath>
#include <functional>

#include "jit/planner/strategy.hpp"

namespace permuted {
namespace {

double typical_bytes(const ProblemClass& problem_class) {
  return problem_class.size == SizeClass::kLarge ? 200e6 : 4e6;
}

// The middle of each extent's range, moved within that range towards a tensor of typical size.
PerAxis<double> guess_extents(const ProblemClass& problem_class) {
  PerAxis<double> extents;
  double shortfall = typical_bytes(problem_class) / real(problem_class.element_bytes);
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

// With no `strides`, the axes are contiguous.
Chain chain_of(const PerAxis<int>& axes, const PerAxis<Int>& strides, double element_bytes,
               double unit_bytes, const PerAxis<double>& extents) {
  constexpr double kShortGapBytes = 64;
  Chain chain{.element_bytes = element_bytes * unit_bytes};
  double span = chain.element_bytes;
  for (const int axis : axes) {
    const double stride = strides.empty() ? span : real(std::abs(strides[axis])) * unit_bytes;
    if (stride >= span + kShortGapBytes) break;
    chain.axes.push_back(axis);
    chain.strides.push_back(stride);
    span = stride * extents[axis];
  }
  chain.ends_at_gap = chain.axes.size() < (strides.empty() ? extents.size() : axes.size());
  return chain;
}

double gaps_in(const Chain& chain, const PerAxis<double>& extents) {
  if (chain.axes.empty()) return 0;
  double bytes = chain.element_bytes;
  for (const int axis : chain.axes) bytes *= extents[axis];
  return std::max(chain.strides.back() * extents[chain.axes.back()] / bytes - 1, 0.0);
}

Setting setting_of(const ProblemClass& problem_class, const Card& card) {
  const double unit_bytes = problem_class.stages.has_nibbles ? 0.5 : 1;
  Setting setting{.card = card, .extents = guess_extents(problem_class)};
  setting.source = chain_of(source_order(problem_class), problem_class.source_strides,
                            real(problem_class.element_bytes), unit_bytes, setting.extents);
  setting.destination =
      chain_of(first_axes(problem_class.destination_chain), {},
               real(problem_class.destination_element_bytes), unit_bytes, setting.extents);
  setting.source_gaps = gaps_in(setting.source, setting.extents);
  setting.bytes = (setting.source.element_bytes + setting.destination.element_bytes +
                   real(further_bytes(problem_class))) /
                  2;
  for (const double extent : setting.extents) setting.bytes *= extent;
  // The Class does not know how many pages or tensors a launch moves.
  if (problem_class.stages.has_pages || problem_class.stages.list_capacity > 0)
    setting.bytes = std::max(setting.bytes, typical_bytes(problem_class));
  return setting;
}

// A few blocks spend their time waiting, once for each tile, and the link to the host serves short
// runs slowly. The fit knows nothing of that, so these estimates come first.
double time_of_few_blocks(const TileEstimate& estimate, double streaming) {
  constexpr double kWaitBytes = 32e3;
  constexpr double kLongRunBytes = 200;
  constexpr double kStreamingShare = 0.05;
  // The link carries a line twice that an asynchronous copy asks for twice.
  const bool splits_lines = !estimate.choice.holds_fetches && estimate.tile.shared_bytes > 0 &&
                            estimate.choice.box.empty();
  return (splits_lines ? 2 : 1) + kWaitBytes / (estimate.chunks * kChunkBytes) +
         kLongRunBytes / estimate.source_run().bytes +
         kLongRunBytes / 4 / estimate.destination_run().bytes + kStreamingShare * streaming;
}

}  // namespace

CostModel::CostModel(const ProblemClass& problem_class, const Architecture& architecture)
    : problem_class_(problem_class),
      architecture_(architecture),
      setting_(setting_of(problem_class, architecture.card)) {}

double CostModel::price(const TileEstimate& estimate, std::vector<CostSum::Item>* items) const {
  CostSum sum(setting_.card, setting_.bytes, items);
  estimate.choice.strategy->add_terms(estimate, sum);
  return problem_class_.stages.has_few_blocks ? time_of_few_blocks(estimate, sum.total())
                                              : sum.total();
}

double CostModel::launch() const {
  return CostSum(setting_.card, setting_.bytes, nullptr).launch();
}

double CostModel::estimate(const Choice& choice) const {
  const Tile tile = choice.strategy->sketch(problem_class_, choice);
  const Int blocks = resident_blocks(problem_class_, architecture_, choice, tile.shared_bytes);
  bool loses_reads = false;
  const auto price_of = [&](const Choice& ordered) {
    const std::vector<Loop> loops = choice.strategy->loops(problem_class_, ordered);
    const TileEstimate estimate(problem_class_, setting_, ordered, tile, loops, blocks);
    loses_reads = estimate.loses_reads();
    return price(estimate, nullptr);
  };
  const double cost = price_of(choice);
  if (!loses_reads) return cost;
  // Such a tile may be the best of all in the source's order.
  Choice by_source = choice;
  by_source.order = Order::kBySource;
  return std::min(cost, price_of(by_source));
}

double CostModel::cost(const Plan& plan, std::vector<CostSum::Item>* items) const {
  return price({problem_class_, setting_, plan.choice, plan.tile, plan.loops, plan.blocks_per_sm},
               items);
}

}  // namespace permuted
