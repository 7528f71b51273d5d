#include "core/classify/problem_class.hpp"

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
constexpr Detail kMediumDetail{.exact_extent = 4, .fine_extent = 128, .alignment = 32};
constexpr Detail kLargeDetail{.exact_extent = 256,
                              .exact_bytes = 512,
                              .exact_block_bytes = 16 * kKiB,
                              .fine_extent = 1024,
                              .coarse_extent = 65536,
                              .alignment = 256};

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
    const auto [least, most] = std::minmax({axis.source_stride(), axis.destination_stride()});
    // A tensor map has no 16-byte type, so it counts such an element as two.
    return least > 0 && most < tma::kStrideLimitBytes && 2 * axis.extent <= tma::kMaxCoordinate;
  });
}

int destination_chain_of(const Canonical& problem) {
  int count = 0;
  Int stride = problem.destination().element_bytes;
  for (const Axis& axis : problem.axes) {
    if (axis.destination_stride() != stride) break;
    stride *= axis.extent;
    ++count;
  }
  return count;
}

PerAxis<int> chain_of(const Canonical& problem, OperandId id, Int step = 1) {
  PerAxis<int> chain;
  Int stride = problem.operands[id].element_bytes * step;
  while (stride > 0 && chain.size() < problem.axes.size()) {
    const auto axis =
        std::ranges::find(problem.axes, stride, [&](const Axis& each) { return each.strides[id]; });
    if (axis == problem.axes.end()) break;
    chain.push_back(static_cast<int>(axis - problem.axes.begin()));
    stride *= axis->extent;
  }
  return chain;
}

Int alignment_beside(const PerAxis<int>& chain, const Canonical& problem, OperandId id) {
  Int bits = problem.operands[id].alignment;
  for (int axis = 0; axis < std::ssize(problem.axes); ++axis) {
    if (std::ranges::count(chain, axis) == 0) bits |= problem.axes[axis].strides[id];
  }
  return power_of_two_in(bits, kChunkBytes);
}

std::vector<InputClass> classify_inputs(const Canonical& problem, SizeClass size) {
  std::vector<InputClass> inputs;
  for (OperandId id = kSides; id < kSides + problem.stages.expression.further_inputs(); ++id) {
    InputClass& input = inputs.emplace_back(InputClass{problem.operands[id].element_bytes});
    if (size != SizeClass::kSmall) input.chain = chain_of(problem, id);
    if (!input.chain.empty()) input.alignment = alignment_beside(input.chain, problem, id);
  }
  return inputs;
}

// The bytes of the smallest block that holds the axis and all that is inside it on either side.
Int closed_block_bytes(const Canonical& problem, const Axis& outermost) {
  Int bytes = problem.source().element_bytes;
  for (const Axis& axis : problem.axes) {
    if (std::abs(axis.source_stride()) <= std::abs(outermost.source_stride()) ||
        std::abs(axis.destination_stride()) <= std::abs(outermost.destination_stride())) {
      bytes *= axis.extent;
    }
  }
  return bytes;
}

// Narrows the axis's range to the two powers of `factor` around `extent`. For an extent above
// `largest`, only the lower bound is set.
void bracket(AxisClass& axis_class, Int extent, Int factor, Int largest) {
  for (Int bound = factor; bound <= largest; bound *= factor) {
    if (extent <= bound) {
      axis_class.max_extent = std::min(axis_class.max_extent, bound);
      return;
    }
    axis_class.min_extent = std::max(axis_class.min_extent, bound + 1);
  }
}

OffsetSet varying_along(const Axis& axis) {
  OffsetSet varying;
  for (int offset = kSides; offset < kMaxOffsets; ++offset)
    varying[offset - kSides] = axis.strides[offset] != 0;
  return varying;
}

void make_exact(AxisClass& axis_class, Int extent) {
  axis_class.min_extent = axis_class.max_extent = extent;
  axis_class.extent_multiple = power_of_two_in(extent, kMaxExtentMultiple);
}

AxisClass classify_axis(const Canonical& problem, const Axis& axis, const Detail& detail) {
  const Int narrowest =
      std::min(problem.source().element_bytes, problem.destination().element_bytes);
  AxisClass axis_class{.varying = varying_along(axis)};
  axis_class.source_stride_multiple = power_of_two_in(axis.source_stride(), detail.alignment);
  axis_class.destination_stride_multiple =
      power_of_two_in(axis.destination_stride(), detail.alignment);
  bracket(axis_class, axis.extent, 4, detail.coarse_extent);
  const Int run_bytes =
      std::min(std::abs(axis.source_stride()), std::abs(axis.destination_stride()));
  if (run_bytes >= kInnerBytes) return axis_class;

  if (axis.extent <= detail.exact_extent ||
      axis.extent * problem.source().element_bytes <= detail.exact_bytes ||
      closed_block_bytes(problem, axis) <= detail.exact_block_bytes) {
    make_exact(axis_class, axis.extent);
    return axis_class;
  }
  bracket(axis_class, axis.extent, 2, detail.fine_extent);
  axis_class.extent_multiple = power_of_two_in(axis.extent, detail.alignment / narrowest);
  return axis_class;
}

std::optional<Int> inner_source_step_of(const Canonical& problem) {
  const Int stride = problem.axes[0].source_stride();
  if (std::abs(stride) > kMaxSourceStep * problem.source().element_bytes) return std::nullopt;
  return stride / problem.source().element_bytes;
}

bool contains(const AxisClass& axis_class, const Axis& axis) {
  const auto divides = [](Int power, Int value) { return (value & (power - 1)) == 0; };
  return axis.extent >= axis_class.min_extent && axis.extent <= axis_class.max_extent &&
         (varying_along(axis) & ~axis_class.varying).none() &&
         divides(axis_class.extent_multiple, axis.extent) &&
         divides(axis_class.source_stride_multiple, axis.source_stride()) &&
         divides(axis_class.destination_stride_multiple, axis.destination_stride());
}

bool has_chain(const PerAxis<int>& chain, const Canonical& problem, OperandId id, Int step = 1) {
  Int stride = problem.operands[id].element_bytes * step;
  for (const int index : chain) {
    if (index < 0 || index >= std::ssize(problem.axes)) return false;
    if (problem.axes[index].strides[id] != stride) return false;
    stride *= problem.axes[index].extent;
  }
  return true;
}

bool has_inputs(const ProblemClass& problem_class, const Canonical& problem) {
  OperandId id = kSides;
  for (const InputClass& input : problem_class.inputs) {
    if (id == kStridedOperands || !has_chain(input.chain, problem, id) ||
        input.alignment > alignment_beside(input.chain, problem, id))
      return false;
    ++id;
  }
  return true;
}

// In the text, the masks come after two inputs, and before the others.
unsigned long printed_bits(const OffsetSet& varying) {
  constexpr int kFirstInputs = 2;
  const unsigned long inputs = varying.to_ulong() % (1U << kMaxFurtherInputs);
  const unsigned long masks = varying.to_ulong() >> kMaxFurtherInputs;
  return inputs % (1U << kFirstInputs) | masks << kFirstInputs |
         inputs >> kFirstInputs << (kFirstInputs + kMaxMasks);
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
                     axis.varying.none() ? "" : fmt::format(":{:#b}", printed_bits(axis.varying)));
}

}  // namespace

Int bytes_moved(const Canonical& problem) {
  return problem.elements() * problem.pages() *
         (problem.source().element_bytes + problem.destination().element_bytes) /
         (problem.stages.has_nibbles ? 4 : 2);
}

SizeClass size_class_of(const Canonical& problem) {
  const Int bytes = bytes_moved(problem);
  if (bytes <= kSmallBytes) return SizeClass::kSmall;
  return bytes <= kMediumBytes ? SizeClass::kMedium : SizeClass::kLarge;
}

ProblemClass classify(const Canonical& problem, SizeClass size) {
  ProblemClass problem_class;
  problem_class.size = size;
  problem_class.element_bytes = problem.source().element_bytes;
  problem_class.destination_element_bytes = problem.destination().element_bytes;
  problem_class.stages = problem.stages;
  problem_class.index_bytes = index_bytes_for(problem);
  problem_class.inputs = classify_inputs(problem, size);
  problem_class.source_remap = problem.source().remap;
  problem_class.destination_remap = problem.destination().remap;
  const auto make_group_exact = [&] {
    for (int i = 0; i < problem.stages.group_axes; ++i)
      make_exact(problem_class.axes[i], problem.axes[i].extent);
  };
  if (size == SizeClass::kSmall) {
    problem_class.source_alignment = problem.source().element_bytes;
    problem_class.destination_alignment = problem.destination().element_bytes;
    for (const Axis& axis : problem.axes)
      problem_class.axes.push_back({.varying = varying_along(axis)});
    make_group_exact();
    return problem_class;
  }
  problem_class.destination_chain = destination_chain_of(problem);
  problem_class.inner_source_step = inner_source_step_of(problem);
  problem_class.is_in_map_range = is_in_map_range(problem);
  // Only a kernel that knows their inner extents moves nibbles quickly.
  const Detail& detail =
      size == SizeClass::kMedium && !problem.stages.has_nibbles ? kMediumDetail : kLargeDetail;
  problem_class.source_alignment = std::min(problem.source().alignment, detail.alignment);
  problem_class.destination_alignment = std::min(problem.destination().alignment, detail.alignment);
  for (Int step = 1; step <= kMaxSourceStep && problem_class.source_chain.empty(); ++step) {
    problem_class.source_chain = chain_of(problem, kSource, step);
    if (!problem_class.source_chain.empty()) problem_class.source_step = step;
  }
  for (const Axis& axis : problem.axes)
    problem_class.axes.push_back(classify_axis(problem, axis, detail));
  make_group_exact();
  return problem_class;
}

ProblemClass exact_class(const Canonical& problem, ProblemClass fine) {
  for (std::size_t i = 0; i < fine.axes.size(); ++i) {
    fine.axes[i] = classify_axis(problem, problem.axes[i], kLargeDetail);
    make_exact(fine.axes[i], problem.axes[i].extent);
    fine.source_strides.push_back(problem.axes[i].source_stride());
  }
  return fine;
}

bool contains(const ProblemClass& problem_class, const Canonical& problem) {
  return problem_class.element_bytes == problem.source().element_bytes &&
         problem_class.destination_element_bytes == problem.destination().element_bytes &&
         problem_class.stages == problem.stages &&
         problem_class.index_bytes >= index_bytes_for(problem) &&
         problem_class.source_alignment <= problem.source().alignment &&
         problem_class.destination_alignment <= problem.destination().alignment &&
         problem_class.destination_chain <= destination_chain_of(problem) &&
         has_chain(problem_class.source_chain, problem, kSource, problem_class.source_step) &&
         has_inputs(problem_class, problem) &&
         (!problem_class.is_in_map_range || is_in_map_range(problem)) &&
         problem_class.source_remap == problem.source().remap &&
         problem_class.destination_remap == problem.destination().remap &&
         (!problem_class.inner_source_step ||
          problem_class.inner_source_step == inner_source_step_of(problem)) &&
         std::ranges::equal(problem_class.axes, problem.axes,
                            [](const AxisClass& axis_class, const Axis& axis) {
                              return contains(axis_class, axis);
                            });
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
  std::string text = tuning_text(problem_class);
  for (const InputClass& input : problem_class.inputs)
    text += fmt::format(" input=[{}]%{}", fmt::join(input.chain, ","), input.alignment);
  return text;
}

std::string tuning_text(const ProblemClass& problem_class) {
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
