#include "core/classify/coarse_class.hpp"

#include <algorithm>
#include <numeric>

namespace permuted {
namespace {

// Measured choices. Up to this size, the launch is most of the cost of any kernel.
constexpr Int kLaunchBoundBytes = kMiB;
// An inner axis is exact up to this extent,
constexpr Int kTinyExtent = 4;
// if it starts within this many bytes on either side.
constexpr Int kTinyAxisReachBytes = 1024;
// The first other axis of each side is known to lie between two of these.
constexpr std::array<Int, 3> kExtentBounds{16, 64, 2048};
// The last one counts only beside a tiny axis, whose tiles must be that long to be full.
constexpr std::size_t kBoundsWithoutTinyAxis = 2;

// A side's contiguous axes, innermost first.
struct Chain {
  PerAxis<int> axes;
  OperandId side;
  Int AxisClass::*stride_multiple;
  Int ProblemClass::*alignment;
};

std::array<Chain, kSides> chains_of(const ProblemClass& problem_class) {
  PerAxis<int> destination(problem_class.destination_chain);
  std::iota(destination.begin(), destination.end(), 0);
  return {{{problem_class.source_chain, kSource, &AxisClass::source_stride_multiple,
            &ProblemClass::source_alignment},
           {destination, kDestination, &AxisClass::destination_stride_multiple,
            &ProblemClass::destination_alignment}}};
}

AxisClass open_or_tiny(const Canonical& problem, const Axis& axis, OffsetSet varying) {
  AxisClass axis_class{.source_stride_multiple = problem.source().element_bytes,
                       .destination_stride_multiple = problem.destination().element_bytes,
                       .varying = varying};
  const Int start = std::min(std::abs(axis.source_stride()), std::abs(axis.destination_stride()));
  if (axis.extent <= kTinyExtent && start < kTinyAxisReachBytes) {
    axis_class.min_extent = axis_class.max_extent = axis.extent;
    axis_class.extent_multiple = power_of_two_in(axis.extent, kTinyExtent);
  }
  return axis_class;
}

void bracket_first_open_axis(const Canonical& problem, const Chain& chain, ProblemClass& coarse) {
  const auto open =
      std::ranges::find_if(chain.axes, [&](int axis) { return !coarse.axes[axis].is_exact(); });
  if (open == chain.axes.end() || problem.axes[*open].extent <= kTinyExtent) return;
  AxisClass& axis = coarse.axes[*open];
  axis.min_extent = kTinyExtent + 1;
  const bool has_tiny_axis = std::ranges::any_of(coarse.axes, &AxisClass::is_exact);
  for (const Int bound :
       std::span(kExtentBounds)
           .first(has_tiny_axis ? kExtentBounds.size() : kBoundsWithoutTinyAxis)) {
    if (problem.axes[*open].extent <= bound) {
      axis.max_extent = bound;
      return;
    }
    axis.min_extent = bound + 1;
  }
}

// States that each run of this side starts and ends on a multiple of `bytes`. It may not be true of
// the problem.
void assume_aligned(const Canonical& problem, const Chain& chain, Int bytes, ProblemClass& coarse) {
  coarse.*chain.alignment = bytes;
  for (AxisClass& axis : coarse.axes) axis.*chain.stride_multiple = bytes;
  for (const int index : chain.axes) {
    AxisClass& axis = coarse.axes[index];
    // All axes inside this one are exact, so its stride is the same throughout the Class.
    const Int multiple = power_of_two_in(problem.axes[index].strides[chain.side], bytes);
    axis.*chain.stride_multiple = multiple;
    if (axis.is_exact()) continue;
    axis.extent_multiple = std::max(axis.extent_multiple, bytes / multiple);
    return;
  }
}

// A padded layout, or a transpose of any count of aligned rows, is aligned on one side alone.
void align_each_side(const Canonical& problem, Int bytes, ProblemClass& coarse) {
  for (const Chain& chain : chains_of(coarse)) {
    if (coarse.*chain.alignment >= bytes) continue;
    ProblemClass aligned = coarse;
    assume_aligned(problem, chain, bytes, aligned);
    if (contains(aligned, problem)) coarse = std::move(aligned);
  }
}

// Inputs whose layouts differ keep axes from merging, so that few runs are whole sectors. Then a
// chunk's alignment counts too, and that of a dense side needs only its pointer.
void align_beside_inputs(const Canonical& problem, ProblemClass& coarse) {
  for (InputClass& input : coarse.inputs) {
    if (input.alignment < kChunkBytes) input.alignment = 1;
  }
  align_each_side(problem, kChunkBytes, coarse);
  for (const Chain& chain : chains_of(coarse)) {
    if (chain.axes.size() == coarse.axes.size() &&
        problem.operands[chain.side].alignment >= kChunkBytes)
      coarse.*chain.alignment = std::max(coarse.*chain.alignment, kChunkBytes);
  }
}

}  // namespace

ProblemClass coarse_class(const Canonical& problem, const ProblemClass& fine,
                          bool forces_strategy) {
  ProblemClass coarse = coarse_class_of_sides(problem, fine, forces_strategy);
  if (coarse.size == SizeClass::kSmall || coarse == fine) return coarse;
  if (coarse.inputs.empty()) {
    align_each_side(problem, kSectorBytes, coarse);
  } else {
    align_beside_inputs(problem, coarse);
  }
  return coarse;
}

ProblemClass coarse_class_of_sides(const Canonical& problem, const ProblemClass& fine,
                                   bool forces_strategy) {
  // The extents of a layout are fixed, like those of packed weights and of work in place.
  if (forces_strategy || problem.is_remapped() || problem.stages.in_place ||
      problem.stages.has_nibbles || fine.size == SizeClass::kSmall)
    return fine;
  if (bytes_moved(problem) <= kLaunchBoundBytes) return classify(problem, SizeClass::kSmall);

  ProblemClass coarse = fine;
  coarse.size = SizeClass::kLarge;
  coarse.is_in_map_range = false;
  coarse.source_alignment = problem.source().element_bytes;
  coarse.destination_alignment = problem.destination().element_bytes;
  for (std::size_t i = 0; i < coarse.axes.size(); ++i)
    coarse.axes[i] = open_or_tiny(problem, problem.axes[i], fine.axes[i].varying);
  const std::array<Chain, kSides> chains = chains_of(coarse);
  for (const Chain& chain : chains) bracket_first_open_axis(problem, chain, coarse);

  ProblemClass aligned = coarse;
  for (const Chain& chain : chains) assume_aligned(problem, chain, kSectorBytes, aligned);
  if (contains(aligned, problem)) return aligned;
  // The halves of a complex number may be aligned less than the number.
  return contains(coarse, problem) ? coarse : fine;
}

}  // namespace permuted
