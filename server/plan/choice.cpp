#include "server/plan/choice.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "core/error.hpp"

namespace permuted {
namespace {

constexpr std::array<std::string_view, 4> kStrategyNames{"tiled", "direct", "generic", "tma"};
constexpr std::array<std::string_view, 3> kOrderNames{"destination", "source", "balanced"};

std::string to_string(const TileSide& side) {
  std::string text = fmt::format("[{}]", fmt::join(side.whole, ","));
  if (!side.window.exists()) return text;
  return text + fmt::format("+{}of[{}]", side.window.size, fmt::join(side.window.axes, ","));
}

double typical_extent(const AxisClass& axis) {
  constexpr double kUnknownExtent = 12;
  if (axis.max_extent != kMaxSpanBytes)
    return std::sqrt(static_cast<double>(axis.min_extent) * static_cast<double>(axis.max_extent));
  return axis.min_extent == 1 ? kUnknownExtent : 4.0 * static_cast<double>(axis.min_extent);
}

}  // namespace

std::string_view to_string(Strategy strategy) {
  return kStrategyNames.at(static_cast<std::size_t>(strategy));
}

std::optional<Strategy> parse_strategy(std::string_view text) {
  if (text.empty() || text == "auto") return std::nullopt;
  const auto* name = std::ranges::find(kStrategyNames, text);
  if (name == kStrategyNames.end()) {
    reject("strategy: {} is not one of auto, {}", in_quotes(text), fmt::join(kStrategyNames, ", "));
  }
  return static_cast<Strategy>(name - kStrategyNames.begin());
}

std::string to_string(const Choice& choice) {
  if (choice.strategy == Strategy::kTma) {
    return fmt::format("tma box=[{}] tiles={} threads={} order={}{}", fmt::join(choice.box, ","),
                       choice.tiles_per_block, choice.threads,
                       kOrderNames.at(static_cast<std::size_t>(choice.order)),
                       choice.prefetches ? " prefetch" : "");
  }
  return fmt::format("{} source={}{} destination={} threads={} boundary={} order={}/{}{}",
                     to_string(choice.strategy), to_string(choice.source),
                     choice.shares_window ? "+shared" : "", to_string(choice.destination),
                     choice.threads, choice.boundary_bytes,
                     kOrderNames.at(static_cast<std::size_t>(choice.order)), choice.group,
                     choice.prefetches ? " prefetch" : "");
}

PerAxis<int> first_axes(std::size_t count) {
  PerAxis<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Int whole_elements(const ProblemClass& facts, const PerAxis<int>& axes) {
  Int product = 1;
  for (const int axis : axes) product *= facts.axes[axis].min_extent;
  return product;
}

double typical_extent(const ProblemClass& facts, const PerAxis<int>& axes) {
  double product = 1;
  for (const int axis : axes) product *= typical_extent(facts.axes[axis]);
  return product;
}

double window_fill(const ProblemClass& facts, const Window& window) {
  Int multiple = 1;
  double largest = 1;
  bool is_exact = true;
  for (const int index : window.axes) {
    const AxisClass& axis = facts.axes[index];
    multiple = power_of_two_in(multiple * axis.extent_multiple, kMiB);
    largest *= static_cast<double>(axis.max_extent);
    is_exact &= axis.is_exact();
  }
  const double extent = typical_extent(facts, window.axes);
  const auto step = static_cast<double>(window.step);
  if (is_exact || largest <= step) return extent / (std::ceil(extent / step) * step);
  const auto common = static_cast<double>(power_of_two_in(window.step, multiple));
  return extent / std::max(step, extent + (step - common) / 2);
}

}  // namespace permuted
