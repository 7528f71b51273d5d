#include "core/canonical.hpp"

#include "core/error.hpp"

namespace permuted {
namespace {

// Destination runs this long gain nothing from going on, so a further axis may run either way.
constexpr Int kLongRunBytes = 1024;

void reverse(Canonical& canonical, Axis& axis) {
  const auto turn = [steps = axis.extent - 1](Int& origin, Int& stride) {
    origin += steps * stride;
    stride = -stride;
  };
  turn(canonical.source_origin, axis.source_stride);
  turn(canonical.destination_origin, axis.destination_stride);
  for (int lane = 0; lane < kLanes; ++lane) turn(canonical.lane_origins[lane], axis.lanes[lane]);
}

// Only a crop's axes can tie. There the inner one lies within more guards.
bool is_inner(const Axis& a, const Axis& b) {
  if (a.destination_stride != b.destination_stride)
    return a.destination_stride < b.destination_stride;
  return std::ranges::count(a.lanes.begin() + kFirstGuardLane, a.lanes.end(), 0) <
         std::ranges::count(b.lanes.begin() + kFirstGuardLane, b.lanes.end(), 0);
}

bool continues(const Axis& inner, const Axis& outer) {
  return outer.source_stride == inner.source_stride * inner.extent &&
         outer.destination_stride == inner.destination_stride * inner.extent &&
         std::ranges::equal(inner.lanes, outer.lanes,
                            [&](Int near, Int far) { return far == near * inner.extent; });
}

// The first axis holds the bytes that are contiguous on both sides. Elements are cut from it.
void widen_elements(Canonical& canonical) {
  PerAxis<Axis>& axes = canonical.axes;
  Int bits = axes[0].extent | canonical.source_alignment | canonical.destination_alignment;
  for (std::size_t i = 1; i < axes.size(); ++i)
    bits |= axes[i].source_stride | axes[i].destination_stride;
  // No element may straddle the start of padding.
  for (int lane = kFirstGuardLane; lane < kLanes; ++lane) {
    if (axes[0].lanes[lane] == 0) continue;
    bits |= canonical.values.limits[lane] | canonical.lane_origins[lane];
    for (std::size_t i = 1; i < axes.size(); ++i) bits |= axes[i].lanes[lane];
  }
  const Int granule =
      canonical.source_remap.granule(canonical.destination_remap.granule(kChunkBytes));
  const Int bytes = power_of_two_in(bits, granule);
  canonical.element_bytes = canonical.destination_element_bytes = bytes;
  axes[0].extent /= bytes;
  axes[0].source_stride = axes[0].destination_stride = bytes;
  for (Int& stride : axes[0].lanes) stride *= bytes;
  if (axes[0].extent == 1 && axes.size() > 1) axes.erase(axes.begin());
}

Span within_one_page(Span span, Int extent, Int stride) {
  if (span.bytes() > 0) (stride < 0 ? span.begin : span.end) -= (extent - 1) * stride;
  return span;
}

void take_spans(const Problem& problem, Canonical& canonical) {
  const PageAxis& pages = problem.values.pages;
  canonical.source_span =
      within_one_page(problem.source.span, pages.source_extent, pages.source_stride);
  canonical.destination_span =
      within_one_page(problem.destination.span, pages.destination_extent, pages.destination_stride);
  canonical.reach = std::max({canonical.source_span.bytes(), canonical.destination_span.bytes(),
                              problem.source.reach, problem.destination.reach});
  for (int lane = 0; lane < kLanes && !problem.lanes.empty(); ++lane) {
    Int reach = 0;
    for (std::size_t i = 0; i < problem.shape.size(); ++i)
      reach +=
          std::min(saturating_product(problem.lanes[i][lane], problem.shape[i]), kMaxSpanBytes);
    canonical.reach = std::max(canonical.reach, reach);
  }
}

// The fewest first axes such that each index of the others, pages too, keeps to bytes of its own.
int group_axes_of(const Canonical& problem) {
  const PageAxis& pages = problem.values.pages;
  for (std::size_t count = 0; count <= problem.axes.size(); ++count) {
    PerAxis<Axis> outer(problem.axes.begin() + static_cast<Int>(count), problem.axes.end());
    if (pages.source_extent > 1)
      outer.push_back({pages.source_extent, pages.source_stride, pages.destination_stride});
    std::ranges::sort(outer, {},
                      [](const Axis& axis) { return std::abs(axis.destination_stride); });
    Int covered = problem.group_span(count).bytes();
    const auto clears = [&covered](const Axis& axis) {
      const Int step = std::abs(axis.destination_stride);
      return axis.source_stride == axis.destination_stride &&
             step >= std::exchange(covered, covered + step * (axis.extent - 1));
    };
    if (std::all_of(outer.begin(), outer.end(), std::ref(clears))) return static_cast<int>(count);
  }
  reject(
      "in_place: each page must be permuted within its own bytes, but the pages are {} bytes apart "
      "in the source "
      "and {} in the destination, and span {}",
      pages.source_stride, pages.destination_stride,
      problem.group_span(problem.axes.size()).bytes());
}

}  // namespace

Int Canonical::elements() const {
  Int count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

Span Canonical::group_span(std::size_t count) const {
  Span source{source_origin, source_origin + element_bytes};
  Span destination{destination_origin, destination_origin + destination_element_bytes};
  for (std::size_t i = 0; i < count; ++i) {
    const auto& [extent, from, to, lanes] = axes[i];
    (from < 0 ? source.begin : source.end) += (extent - 1) * from;
    (to < 0 ? destination.begin : destination.end) += (extent - 1) * to;
  }
  return {std::min(source.begin, destination.begin), std::max(source.end, destination.end)};
}

void merge_neighbours(PerAxis<Axis>& axes) {
  if (axes.empty()) return;
  std::size_t last = 0;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    if (continues(axes[last], axes[i])) {
      axes[last].extent *= axes[i].extent;
    } else {
      axes[++last] = axes[i];
    }
  }
  axes.resize(last + 1);
}

Canonical canonicalize(const Problem& problem) {
  Canonical canonical{.element_bytes = problem.dtype.bytes,
                      .destination_element_bytes = problem.destination_dtype.bytes,
                      .source_remap = problem.source.remap,
                      .destination_remap = problem.destination.remap,
                      .stages = problem.stages,
                      .values = problem.values,
                      .tensors = problem.tensors};
  take_spans(problem, canonical);

  // Elements that are only moved are runs of bytes, which may be cut anew.
  const bool widens = !problem.stages.conversion.exists();
  PerAxis<Axis>& axes = canonical.axes;
  if (widens) axes.push_back({problem.dtype.bytes, 1, 1, problem.byte_lanes});
  for (std::size_t i = 0; i < problem.shape.size(); ++i) {
    axes.push_back({problem.shape[i], problem.source.strides[i] * problem.dtype.bytes,
                    problem.destination.strides[i] * problem.destination_dtype.bytes,
                    problem.lanes.empty() ? Lanes{} : problem.lanes[i]});
    if (axes.back().destination_stride < 0) reverse(canonical, axes.back());
  }
  if (axes.empty()) axes.push_back({1, problem.dtype.bytes, problem.destination_dtype.bytes});
  std::sort(axes.begin() + (widens ? 1 : 0), axes.end(), is_inner);
  merge_neighbours(axes);

  // A flipped axis that matters more to the source's runs is walked the source's way.
  for (Axis& axis : axes) {
    if (axis.source_stride < 0 && axis.destination_stride >= kLongRunBytes &&
        -axis.source_stride < axis.destination_stride)
      reverse(canonical, axis);
  }
  const PageAxis& pages = problem.values.pages;
  canonical.source_alignment =
      power_of_two_in(canonical.source_origin | pages.source_stride, problem.source.alignment);
  canonical.destination_alignment = power_of_two_in(
      canonical.destination_origin | pages.destination_stride, problem.destination.alignment);
  if (widens) widen_elements(canonical);
  if (problem.stages.in_place) canonical.stages.group_axes = group_axes_of(canonical);
  return canonical;
}

}  // namespace permuted
