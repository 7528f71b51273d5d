#include "core/problem_class.hpp"

#include <fmt/format.h>

#include <array>
#include <boost/container_hash/hash.hpp>

#include "core/tma/limits.hpp"

namespace permuted {
namespace {

// Measured choices, not hardware limits.
constexpr Int kSmallBytes = 256 * kKiB;
constexpr Int kMediumBytes = 16 * kMiB;

// How much a Class keeps of a problem.
struct Detail {
  Int exact_extent;       // Inner extents up to this are exact,
  Int exact_bytes;        // and so are those of up to this many bytes,
  Int exact_block_bytes;  // and any axis of a block that is closed on both sides, up to this size.
  Int fine_extent;        // Other inner extents are known within a factor of 2 up to this.
  Int coarse_extent;      // All extents are known within a factor of 4 up to this.
  Int alignment;          // Alignment counts up to this.
};
constexpr Detail kMediumDetail{4, 0, 0, 128, 0, 32};
constexpr Detail kLargeDetail{256, 512, 16 * kKiB, 1024, 65536, 256};

// An axis is inner if a contiguous run is still shorter than this where the axis starts.
constexpr Int kInnerBytes = 1024;
constexpr Int kMaxExtentMultiple = 256;

// With wider gaps, most of what a tile fetches would be thrown away.
constexpr Int kMaxSourceStep = 4;

// Offsets are signed, and a tile may reach a little past the last element.
constexpr Int kNarrowIndexLimit = (Int{1} << 31) - kMiB;

Int index_bytes_for(const Canonical& problem) { return problem.reach < kNarrowIndexLimit ? 4 : 8; }

bool is_in_map_range(const Canonical& problem) {
  return std::ranges::all_of(problem.axes, [](const Axis& axis) {
    const auto [least, most] = std::minmax(axis.source_stride, axis.destination_stride);
    // The widest elements count as two.
    return least > 0 && most < tma::kStrideLimitBytes && 2 * axis.extent <= tma::kMaxCoordinate;
  });
}

int destination_chain_of(const Canonical& problem) {
  int count = 0;
  Int stride = problem.destination_element_bytes;
  for (const Axis& axis : problem.axes) {
    if (axis.destination_stride != stride) break;
    stride *= axis.extent;
    ++count;
  }
  return count;
}

PerAxis<int> source_chain_of(const Canonical& problem, Int step) {
  PerAxis<int> chain;
  Int stride = problem.element_bytes * step;
  while (chain.size() < problem.axes.size()) {
    const auto axis = std::ranges::find(problem.axes, stride, &Axis::source_stride);
    if (axis == problem.axes.end()) break;
    chain.push_back(static_cast<int>(axis - problem.axes.begin()));
    stride *= axis->extent;
  }
  return chain;
}

// The bytes of the smallest block that holds the axis and all that is inside it on either side.
Int closed_block_bytes(const Canonical& problem, const Axis& outermost) {
  Int bytes = problem.element_bytes;
  for (const Axis& axis : problem.axes) {
    if (std::abs(axis.source_stride) <= std::abs(outermost.source_stride) ||
        std::abs(axis.destination_stride) <= std::abs(outermost.destination_stride)) {
      bytes *= axis.extent;
    }
  }
  return bytes;
}

// Narrows the extent to a range between two powers of `factor`, or to all beyond `largest`.
void bracket(AxisClass& facts, Int extent, Int factor, Int largest) {
  for (Int bound = factor; bound <= largest; bound *= factor) {
    if (extent <= bound) {
      facts.max_extent = std::min(facts.max_extent, bound);
      return;
    }
    facts.min_extent = std::max(facts.min_extent, bound + 1);
  }
}

unsigned lanes_of(const Axis& axis) {
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= axis.lanes[lane] == 0 ? 0 : 1U << lane;
  return bits;
}

void make_exact(AxisClass& facts, Int extent) {
  facts.min_extent = facts.max_extent = extent;
  facts.extent_multiple = power_of_two_in(extent, kMaxExtentMultiple);
}

AxisClass classify_axis(const Canonical& problem, const Axis& axis, const Detail& detail) {
  const Int narrowest = std::min(problem.element_bytes, problem.destination_element_bytes);
  AxisClass facts{.lanes = lanes_of(axis)};
  facts.source_stride_multiple = power_of_two_in(axis.source_stride, detail.alignment);
  facts.destination_stride_multiple = power_of_two_in(axis.destination_stride, detail.alignment);
  bracket(facts, axis.extent, 4, detail.coarse_extent);
  const Int run_bytes = std::min(std::abs(axis.source_stride), std::abs(axis.destination_stride));
  if (run_bytes >= kInnerBytes) return facts;

  if (axis.extent <= detail.exact_extent ||
      axis.extent * problem.element_bytes <= detail.exact_bytes ||
      closed_block_bytes(problem, axis) <= detail.exact_block_bytes) {
    make_exact(facts, axis.extent);
    return facts;
  }
  bracket(facts, axis.extent, 2, detail.fine_extent);
  facts.extent_multiple = power_of_two_in(axis.extent, detail.alignment / narrowest);
  return facts;
}

std::optional<Int> inner_source_step_of(const Canonical& problem) {
  const Int stride = problem.axes[0].source_stride;
  if (std::abs(stride) > kMaxSourceStep * problem.element_bytes) return std::nullopt;
  return stride / problem.element_bytes;
}

bool contains(const AxisClass& facts, const Axis& axis) {
  const auto divides = [](Int power, Int value) { return (value & (power - 1)) == 0; };
  return axis.extent >= facts.min_extent && axis.extent <= facts.max_extent &&
         (lanes_of(axis) & ~facts.lanes) == 0 && divides(facts.extent_multiple, axis.extent) &&
         divides(facts.source_stride_multiple, axis.source_stride) &&
         divides(facts.destination_stride_multiple, axis.destination_stride);
}

bool has_source_chain(const ProblemClass& facts, const Canonical& problem) {
  Int stride = problem.element_bytes * facts.source_step;
  for (const int index : facts.source_chain) {
    if (index < 0 || index >= std::ssize(problem.axes)) return false;
    if (problem.axes[index].source_stride != stride) return false;
    stride *= problem.axes[index].extent;
  }
  return true;
}

std::string to_string(const AxisClass& axis) {
  const std::string extent =
      axis.is_exact()
          ? fmt::format("{}", axis.min_extent)
          : fmt::format("{}..{}%{}", axis.min_extent,
                        axis.max_extent == kMaxSpanBytes ? "" : std::to_string(axis.max_extent),
                        axis.extent_multiple);
  return fmt::format("{}:%{}:%{}{}", extent, axis.source_stride_multiple,
                     axis.destination_stride_multiple,
                     axis.lanes == 0 ? "" : fmt::format(":{:#b}", axis.lanes));
}

}  // namespace

SizeClass size_class_of(const Canonical& problem) {
  const Int bytes = problem.elements() * problem.pages() *
                    (problem.element_bytes + problem.destination_element_bytes) / 2;
  if (bytes <= kSmallBytes) return SizeClass::kSmall;
  return bytes <= kMediumBytes ? SizeClass::kMedium : SizeClass::kLarge;
}

ProblemClass classify(const Canonical& problem, SizeClass size) {
  ProblemClass facts;
  facts.size = size;
  facts.element_bytes = problem.element_bytes;
  facts.destination_element_bytes = problem.destination_element_bytes;
  facts.stages = problem.stages;
  facts.index_bytes = index_bytes_for(problem);
  facts.source_remap = problem.source_remap;
  facts.destination_remap = problem.destination_remap;
  const auto make_group_exact = [&] {
    for (int i = 0; i < problem.stages.group_axes; ++i)
      make_exact(facts.axes[i], problem.axes[i].extent);
  };
  if (size == SizeClass::kSmall) {
    facts.source_alignment = problem.element_bytes;
    facts.destination_alignment = problem.destination_element_bytes;
    for (const Axis& axis : problem.axes) facts.axes.push_back({.lanes = lanes_of(axis)});
    make_group_exact();
    return facts;
  }
  facts.destination_chain = destination_chain_of(problem);
  facts.inner_source_step = inner_source_step_of(problem);
  facts.is_in_map_range = is_in_map_range(problem);
  const Detail& detail = size == SizeClass::kMedium ? kMediumDetail : kLargeDetail;
  facts.source_alignment = std::min(problem.source_alignment, detail.alignment);
  facts.destination_alignment = std::min(problem.destination_alignment, detail.alignment);
  for (Int step = 1; step <= kMaxSourceStep && facts.source_chain.empty(); ++step) {
    facts.source_chain = source_chain_of(problem, step);
    if (!facts.source_chain.empty()) facts.source_step = step;
  }
  for (const Axis& axis : problem.axes) facts.axes.push_back(classify_axis(problem, axis, detail));
  make_group_exact();
  return facts;
}

bool contains(const ProblemClass& problem_class, const Canonical& problem) {
  return problem_class.element_bytes == problem.element_bytes &&
         problem_class.destination_element_bytes == problem.destination_element_bytes &&
         problem_class.stages == problem.stages &&
         problem_class.index_bytes >= index_bytes_for(problem) &&
         problem_class.source_alignment <= problem.source_alignment &&
         problem_class.destination_alignment <= problem.destination_alignment &&
         problem_class.destination_chain <= destination_chain_of(problem) &&
         has_source_chain(problem_class, problem) &&
         (!problem_class.is_in_map_range || is_in_map_range(problem)) &&
         problem_class.source_remap == problem.source_remap &&
         problem_class.destination_remap == problem.destination_remap &&
         (!problem_class.inner_source_step ||
          problem_class.inner_source_step == inner_source_step_of(problem)) &&
         std::ranges::equal(
             problem_class.axes, problem.axes,
             [](const AxisClass& facts, const Axis& axis) { return contains(facts, axis); });
}

std::size_t hash_value(const ProblemClass& problem_class) {
  std::size_t seed =
      boost::hash_range(problem_class.source_chain.begin(), problem_class.source_chain.end());
  boost::hash_combine(seed,
                      problem_class.element_bytes + 32 * static_cast<Int>(problem_class.size));
  for (const AxisClass& axis : problem_class.axes) {
    boost::hash_combine(seed, axis.min_extent << 24 | axis.extent_multiple << 16 |
                                  axis.source_stride_multiple << 8 |
                                  axis.destination_stride_multiple);
  }
  return seed;
}

std::string to_string(const ProblemClass& problem_class) {
  constexpr std::array<std::string_view, 3> kSizes{"small", "medium", "large"};
  std::vector<std::string> axes;
  for (const AxisClass& axis : problem_class.axes) axes.push_back(to_string(axis));
  std::string extras =
      (problem_class.is_in_map_range ? " mappable" : "") + to_string(problem_class.stages);
  if (!problem_class.source_remap.empty())
    extras += fmt::format(" source_remap=[{}]", to_string(problem_class.source_remap));
  if (!problem_class.destination_remap.empty())
    extras += fmt::format(" destination_remap=[{}]", to_string(problem_class.destination_remap));
  return fmt::format(
      "{} element={} index={} align={},{} source=[{}]*{} destination={} step={} axes=[{}]{}",
      kSizes.at(static_cast<std::size_t>(problem_class.size)), problem_class.element_bytes,
      problem_class.index_bytes, problem_class.source_alignment,
      problem_class.destination_alignment, fmt::join(problem_class.source_chain, ","),
      problem_class.source_step, problem_class.destination_chain,
      problem_class.inner_source_step ? std::to_string(*problem_class.inner_source_step) : "?",
      fmt::join(axes, " "), extras);
}

}  // namespace permuted
