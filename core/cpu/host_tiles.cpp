#include "core/cpu/host_tiles.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

namespace permuted {
namespace {

// A tile and its staging buffer stay in the L1 and L2 caches.
constexpr Int kTileBytes = 32 * kKiB;
// Runs this long are copied as they are, with no staging.
constexpr Int kLongRunBytes = 64;
// A loop shorter than this spends its time starting and stopping.
constexpr Int kShortLoop = 12;

using PlaneCopy = void (*)(std::byte*, const std::byte*, Axis, Axis);

template <Int kBytes>
void copy_plane(std::byte* destination, const std::byte* source, Axis inner, Axis outer) {
  const bool is_contiguous =
      inner.source_stride() == kBytes && inner.destination_stride() == kBytes;
  for (Int row = 0; row < outer.extent; ++row) {
    std::byte* to = destination + row * outer.destination_stride();
    const std::byte* from = source + row * outer.source_stride();
    if (is_contiguous) {
      std::memcpy(to, from, inner.extent * kBytes);
      continue;
    }
#pragma GCC unroll 8
    for (Int i = 0; i < inner.extent; ++i) {
      std::memcpy(to + i * inner.destination_stride(), from + i * inner.source_stride(), kBytes);
    }
  }
}

PlaneCopy plane_copy_for(Int element_bytes) {
  constexpr std::array<PlaneCopy, 5> kByLog2{copy_plane<1>, copy_plane<2>, copy_plane<4>,
                                             copy_plane<8>, copy_plane<16>};
  return kByLog2.at(std::countr_zero(static_cast<std::uint64_t>(element_bytes)));
}

// NOLINTNEXTLINE(misc-no-recursion): one level an axis
void copy_nest(std::byte* destination, const std::byte* source, const PerAxis<Axis>& axes,
               std::size_t count, PlaneCopy plane) {
  if (count <= 2) return plane(destination, source, axes[0], count == 2 ? axes[1] : Axis{});
  const Axis& axis = axes[count - 1];
  for (Int i = 0; i < axis.extent; ++i) {
    copy_nest(destination + i * axis.destination_stride(), source + i * axis.source_stride(), axes,
              count - 1, plane);
  }
}

// Copies a box in the order given, innermost first, unless that makes the inner loop short.
void copy_box(std::byte* destination, const std::byte* source, PerAxis<Axis> axes,
              PlaneCopy plane) {
  merge_neighbours(axes);
  const bool is_long_run = axes[0].source_stride() == axes[0].destination_stride() &&
                           axes[0].extent * axes[0].source_stride() >= kLongRunBytes;
  if (axes[0].extent < kShortLoop && !is_long_run) {
    const auto longest = std::ranges::max_element(axes, {}, &Axis::extent);
    std::rotate(axes.begin(), longest, longest + 1);
  }
  copy_nest(destination, source, axes, axes.size(), plane);
}

// Copies all that the box spans. Returns the offset of the lowest byte.
Int save_source(const std::byte* source, const PerAxis<Axis>& box, Int element_bytes,
                std::vector<std::byte>& saved) {
  Span span{0, element_bytes};
  for (const Axis& axis : box)
    (axis.source_stride() < 0 ? span.begin : span.end) += (axis.extent - 1) * axis.source_stride();
  saved.assign(source + span.begin, source + span.end);
  return span.begin;
}

}  // namespace

HostTiles::HostTiles(const Canonical& problem)
    : problem_(problem), source_order_(problem.axes.size()), tile_(problem.axes.size(), 1) {
  std::iota(source_order_.begin(), source_order_.end(), 0);
  const PerAxis<int> destination_order = source_order_;
  std::ranges::stable_sort(source_order_, {},
                           [&](int i) { return std::abs(problem.axes[i].source_stride()); });
  if (problem.stages.in_place) {
    for (int i = 0; i < problem.stages.group_axes; ++i) tile_[i] = problem.axes[i].extent;
    is_buffered_ = false;
    return;
  }
  while (tile_bytes() * 2 <= kTileBytes) {
    const Run source = run_along(source_order_);
    const Run destination = run_along(destination_order);
    const int axis = source.elements < destination.elements ? source.cut : destination.cut;
    if (axis < 0) break;
    tile_[axis] = std::min(tile_[axis] * 2, problem.axes[axis].extent);
  }
  is_buffered_ = source_order_[0] != 0 || tile_[0] * problem.source().element_bytes < kLongRunBytes;
}

Int HostTiles::tile_bytes() const {
  return saturating_product(tile_) * problem_.source().element_bytes;
}

Int HostTiles::tiles() const {
  Int count = 1;
  for (std::size_t i = 0; i < tile_.size(); ++i)
    count *= ceil_div(problem_.axes[i].extent, tile_[i]);
  return count;
}

Int HostTiles::move_tile(Int index, HostBases bases) const {
  PerAxis<Axis> box = problem_.axes;
  Tracks corner = problem_.origins;
  Int bytes = problem_.destination().element_bytes;
  for (std::size_t i = 0; i < box.size(); ++i) {
    const Int count = ceil_div(box[i].extent, tile_[i]);
    const Int start = index % count * tile_[i];
    index /= count;
    corner = moved(corner, box[i], start);
    box[i].extent = std::min(tile_[i], box[i].extent - start);
    bytes *= box[i].extent;
  }
  std::vector<std::byte> saved;
  if (problem_.stages.in_place) {
    const Int lowest =
        save_source(bases[kSource] + corner[kSource], box, problem_.source().element_bytes, saved);
    bases[kSource] = saved.data();
    corner[kSource] = -lowest;
  }
  if (problem_.stages.changes_elements() || problem_.is_remapped()) {
    convert_box(problem_, bases, corner, box);
  } else if (is_buffered_) {
    copy_through_buffer(bases[kDestination] + corner[kDestination],
                        bases[kSource] + corner[kSource], box);
  } else {
    copy_box(bases[kDestination] + corner[kDestination], bases[kSource] + corner[kSource], box,
             plane_copy_for(problem_.source().element_bytes));
  }
  return bytes;
}

HostTiles::Run HostTiles::run_along(const PerAxis<int>& order) const {
  Int elements = 1;
  for (const int axis : order) {
    elements *= tile_[axis];
    if (tile_[axis] < problem_.axes[axis].extent) return {elements, axis};
  }
  return {elements, -1};
}

// Stages the tile in a buffer. Rows that lie a power of two apart share cache sets, so gathering
// from them directly would thrash the cache.
void HostTiles::copy_through_buffer(std::byte* destination, const std::byte* source,
                                    PerAxis<Axis>& box) const {
  const PlaneCopy plane = plane_copy_for(problem_.source().element_bytes);
  alignas(64) std::array<std::byte, kTileBytes> buffer;
  PerAxis<Axis> fetch;
  Int stride = problem_.source().element_bytes;
  for (const int i : source_order_) {
    if (box[i].extent == 1 && !fetch.empty()) continue;
    fetch.push_back({box[i].extent, {box[i].source_stride(), stride}});
    box[i].strides[kSource] = stride;
    stride *= box[i].extent;
  }
  copy_box(buffer.data(), source, fetch, plane);
  box.erase(
      std::remove_if(box.begin() + 1, box.end(), [](const Axis& axis) { return axis.extent == 1; }),
      box.end());
  copy_box(destination, buffer.data(), box, plane);
}

}  // namespace permuted
