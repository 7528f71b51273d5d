#include "core/lower/canonical.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"

namespace permuted {
namespace {

// A contiguous run of the destination gains nothing from being longer than this. So an axis with a
// stride this large may be walked in either direction.
constexpr Int kLongRunBytes = 1024;

void reverse(Canonical& canonical, Axis& axis) {
  for (int offset = 0; offset < kMaxOffsets; ++offset) {
    canonical.origins[offset] += (axis.extent - 1) * axis.strides[offset];
    axis.strides[offset] = -axis.strides[offset];
  }
}

Int masks_along(const Axis& axis) {
  return kMaxMasks - std::count(axis.strides.begin() + kFirstMask, axis.strides.end(), 0);
}

// Only a cropped destination can have two axes of equal stride. The inner axis is then the one
// along which more masks vary.
bool is_inner(const Axis& a, const Axis& b) {
  if (a.destination_stride() != b.destination_stride())
    return a.destination_stride() < b.destination_stride();
  return masks_along(a) > masks_along(b);
}

bool continues(const Axis& inner, const Axis& outer) {
  return std::ranges::equal(inner.strides, outer.strides,
                            [&](Int near, Int far) { return far == near * inner.extent; });
}

Axis axis_of(const Problem& problem, std::size_t index) {
  Axis axis{problem.shape[index]};
  for (OperandId id = 0; id < kSides + problem.stages.expression.further_inputs(); ++id) {
    const View& view = problem.operands[id];
    if (!view.strides.empty()) axis.strides[id] = view.strides[index] * view.dtype.bytes;
  }
  for (int mask = 0; mask < problem.stages.masks; ++mask)
    axis.strides[kFirstMask + mask] = problem.masks[mask].strides[index];
  return axis;
}

// The bytes within one element.
Axis byte_axis_of(const Problem& problem) {
  Axis axis{problem.source().dtype.bytes, {1, 1}};
  for (int mask = 0; mask < problem.stages.masks; ++mask)
    axis.strides[kFirstMask + mask] = problem.masks[mask].counts_bytes ? 1 : 0;
  return axis;
}

// The first axis holds the bytes that are contiguous on both sides. Elements are cut from it.
void widen_elements(Canonical& canonical) {
  PerAxis<Axis>& axes = canonical.axes;
  Int bytes = power_of_two_in(axes[0].extent, kChunkBytes);
  const auto must_divide = [&bytes](Int value) { bytes = power_of_two_in(value, bytes); };
  for (const CanonicalView& side : std::span(canonical.operands).first(kSides)) {
    must_divide(side.alignment);
    bytes = side.remap.granule(bytes);
  }
  for (int offset = 0; offset < kMaxOffsets; ++offset) {
    if (axes[0].strides[offset] == 0) continue;
    for (std::size_t i = 1; i < axes.size(); ++i) must_divide(axes[i].strides[offset]);
    if (offset < kFirstMask) continue;
    // No element may straddle the start of padding.
    must_divide(canonical.values.mask_limits[offset - kFirstMask]);
    must_divide(canonical.origins[offset]);
  }

  for (CanonicalView& side : std::span(canonical.operands).first(kSides))
    side.element_bytes = bytes;
  axes[0].extent /= bytes;
  for (Int& stride : axes[0].strides) stride *= bytes;
  if (axes[0].extent == 1 && axes.size() > 1) axes.erase(axes.begin());
}

Span within_one_page(const Problem& problem, OperandId side) {
  Span span = problem.operands[side].span;
  if (span.bytes() == 0) return span;
  for (const auto& [extent, stride] : problem.page_steps(side))
    (stride < 0 ? span.begin : span.end) -= (extent - 1) * stride;
  return span;
}

Int units_per_byte(const Problem& problem) { return problem.stages.has_nibbles ? 2 : 1; }

void take_views(const Problem& problem, Canonical& canonical) {
  for (OperandId id = 0; id < kStridedOperands; ++id) {
    if (id >= kSides && !problem.stages.expression.reads(id)) continue;
    const View& view = problem.operands[id];
    const Span span = within_one_page(problem, id);
    canonical.operands[id] = {.element_bytes = view.dtype.bytes, .span = span, .remap = view.remap};
    canonical.reach =
        std::max({canonical.reach, span.bytes() * units_per_byte(problem), view.reach});
  }
}

void take_alignments(const Problem& problem, Canonical& canonical) {
  for (OperandId id = 0; id < kSides + problem.stages.expression.further_inputs(); ++id) {
    const auto [pages, slots] = problem.page_steps(id);
    canonical.operands[id].alignment =
        power_of_two_in(canonical.origins[id] | pages.stride | slots.stride,
                        problem.operands[id].alignment * units_per_byte(problem));
  }
}

// The bytes that an input would waste if it were read without a tile. That is zero unless it is
// transposed: it moves along the destination's rows, but is contiguous along another axis.
Int waste_of(const Canonical& problem, OperandId id) {
  const Int bytes = problem.operands[id].element_bytes;
  // Each element costs at most a sector.
  const Int step = std::min(std::abs(problem.axes[0].strides[id]), 2 * kChunkBytes);
  const auto is_contiguous = [&](const Axis& axis) { return axis.strides[id] == bytes; };
  if (bytes == 0 || step <= bytes || std::ranges::none_of(problem.axes, is_contiguous)) return 0;
  return problem.operands[id].span.bytes() / bytes * (step - bytes);
}

// The input that gains most from a tile leads. But pages, padding and layouts are those of the
// source, so with them it does.
OperandId lead_for(const Canonical& problem, OperandId default_lead) {
  const Stages& stages = problem.stages;
  OperandId lead = default_lead;
  if (stages.expression.further_inputs() == 0 || stages.has_pages || stages.masks > 0 ||
      stages.in_place || problem.is_remapped())
    return lead;
  for (OperandId id = 0; id < kStridedOperands; ++id) {
    if (id != kDestination && waste_of(problem, id) > 2 * waste_of(problem, lead)) lead = id;
  }
  return lead;
}

void take_axes(const Problem& problem, Canonical& canonical) {
  Offsets reaches{};
  for (std::size_t i = 0; i < problem.shape.size(); ++i) {
    Axis& axis = canonical.axes.emplace_back(axis_of(problem, i));
    for (int offset = kSides; offset < kMaxOffsets; ++offset)
      reaches[offset] +=
          std::min(saturating_product(std::abs(axis.strides[offset]), axis.extent), kMaxSpanBytes);
    if (axis.destination_stride() < 0) reverse(canonical, axis);
  }
  canonical.reach = std::max(canonical.reach, std::ranges::max(reaches));
}

// Whether each page, and each index of the axes from `count` on, has bytes that no other touches.
bool keeps_groups_apart(const Canonical& problem, std::size_t count) {
  const PageAxis& pages = problem.values.pages;
  PerAxis<Axis> outer(problem.axes.begin() + static_cast<Int>(count), problem.axes.end());
  if (pages.extents[kSource] > 1)
    outer.push_back(
        {pages.extents[kSource], {pages.strides[kSource], pages.strides[kDestination]}});
  std::ranges::sort(outer, {},
                    [](const Axis& axis) { return std::abs(axis.destination_stride()); });

  Int covered = problem.group_span(count).bytes();
  for (const Axis& axis : outer) {
    const Int step = std::abs(axis.destination_stride());
    if (axis.source_stride() != axis.destination_stride() || step < covered) return false;
    covered += step * (axis.extent - 1);
  }
  return true;
}

// In place, a group is the elements that change places among themselves. This finds the smallest.
int group_axes_of(const Canonical& problem) {
  for (std::size_t count = 0; count <= problem.axes.size(); ++count) {
    if (keeps_groups_apart(problem, count)) return static_cast<int>(count);
  }
  const PageAxis& pages = problem.values.pages;
  reject(
      "in_place: each page must be permuted within its own bytes, but the pages are {} bytes apart "
      "in the source and {} in the destination, and span {}",
      pages.strides[kSource], pages.strides[kDestination],
      problem.group_span(problem.axes.size()).bytes());
}

}  // namespace

Int Canonical::elements() const {
  Int count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

Span Canonical::group_span(std::size_t count) const {
  Span both{kMaxSpanBytes, -kMaxSpanBytes};
  for (const OperandRow& row : kSideRows) {
    Span span{origins[row.id], origins[row.id] + operands[row.id].element_bytes};
    for (std::size_t i = 0; i < count; ++i) {
      const Int stride = axes[i].strides[row.id];
      (stride < 0 ? span.begin : span.end) += (axes[i].extent - 1) * stride;
    }
    both = {std::min(both.begin, span.begin), std::max(both.end, span.end)};
  }
  return both;
}

void lead_with(OperandId input, Canonical& problem) {
  const auto trade_with_source = [&](OperandId id) {
    if (id == kSource) return;
    std::swap(problem.operands[kSource], problem.operands[id]);
    std::swap(problem.origins[kSource], problem.origins[id]);
    for (Axis& axis : problem.axes) std::swap(axis.strides[kSource], axis.strides[id]);
  };
  trade_with_source(std::exchange(problem.stages.lead, input));
  trade_with_source(input);
}

Fingerprint fingerprint_of(const Canonical& problem) {
  const PerAxis<int> offsets = problem.stages.offsets();
  Fingerprint numbers{problem.source().span.begin, problem.source().span.end};
  for (const int offset : offsets) numbers.push_back(problem.origins[offset]);
  for (const Axis& axis : problem.axes) {
    numbers.push_back(axis.extent);
    for (const int offset : offsets) numbers.push_back(axis.strides[offset]);
  }
  return numbers;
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
  Canonical canonical{.stages = problem.stages,
                      .values = problem.values,
                      .max_blocks = problem.max_blocks,
                      .tensors = problem.tensors};
  take_views(problem, canonical);

  // Without an Expression, elements are just runs of bytes, so they may be regrouped into wider
  // elements.
  const bool widens = problem.stages.expression.empty() && !problem.stages.has_nibbles;
  PerAxis<Axis>& axes = canonical.axes;
  if (widens) axes.push_back(byte_axis_of(problem));
  take_axes(problem, canonical);
  if (axes.empty())
    axes.push_back({1, {problem.source().dtype.bytes, problem.destination().dtype.bytes}});
  std::sort(axes.begin() + (widens ? 1 : 0), axes.end(), is_inner);
  merge_neighbours(axes);

  // Reverse an axis that is flipped in the source, if it lies further inside there than in the
  // destination. The source is then read forwards. But nibbles that share a byte must stay in
  // order.
  for (Axis& axis : axes) {
    if (problem.stages.has_nibbles) break;
    if (axis.source_stride() < 0 && axis.destination_stride() >= kLongRunBytes &&
        -axis.source_stride() < axis.destination_stride())
      reverse(canonical, axis);
  }

  take_alignments(problem, canonical);
  if (widens) widen_elements(canonical);
  if (problem.stages.in_place) canonical.stages.group_axes = group_axes_of(canonical);
  lead_with(lead_for(canonical, problem.default_lead), canonical);
  return canonical;
}

}  // namespace permuted
