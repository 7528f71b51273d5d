#include "core/host_copy.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "core/canonical.hpp"
#include "core/parallel.hpp"

namespace permuted {
namespace {

// A tile and its staging buffer stay in the L1 and L2 caches.
constexpr Int kTileBytes = 32 * kKiB;
// Enough work to be worth a thread.
constexpr Int kTaskBytes = kMiB;
// Runs this long are copied as they are, with no staging.
constexpr Int kLongRunBytes = 64;
// A loop shorter than this spends its time starting and stopping.
constexpr Int kShortLoop = 12;

using PlaneCopy = void (*)(std::byte*, const std::byte*, Axis, Axis);

template <Int kBytes>
void copy_plane(std::byte* destination, const std::byte* source, Axis inner, Axis outer) {
  const bool is_contiguous = inner.source_stride == kBytes && inner.destination_stride == kBytes;
  for (Int row = 0; row < outer.extent; ++row) {
    std::byte* to = destination + row * outer.destination_stride;
    const std::byte* from = source + row * outer.source_stride;
    if (is_contiguous) {
      std::memcpy(to, from, inner.extent * kBytes);
      continue;
    }
#pragma GCC unroll 8
    for (Int i = 0; i < inner.extent; ++i) {
      std::memcpy(to + i * inner.destination_stride, from + i * inner.source_stride, kBytes);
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
    copy_nest(destination + i * axis.destination_stride, source + i * axis.source_stride, axes,
              count - 1, plane);
  }
}

// Copies a box in the order given, innermost first, unless that makes the inner loop short.
void copy_box(std::byte* destination, const std::byte* source, PerAxis<Axis> axes,
              PlaneCopy plane) {
  merge_neighbours(axes);
  const bool is_long_run = axes[0].source_stride == axes[0].destination_stride &&
                           axes[0].extent * axes[0].source_stride >= kLongRunBytes;
  if (axes[0].extent < kShortLoop && !is_long_run) {
    const auto longest = std::ranges::max_element(axes, {}, &Axis::extent);
    std::rotate(axes.begin(), longest, longest + 1);
  }
  copy_nest(destination, source, axes, axes.size(), plane);
}

class Tiling {
 public:
  explicit Tiling(const Canonical& problem)
      : problem_(problem),
        plane_(plane_copy_for(problem.element_bytes)),
        source_order_(problem.axes.size()),
        tile_(problem.axes.size(), 1) {
    std::iota(source_order_.begin(), source_order_.end(), 0);
    PerAxis<int> destination_order = source_order_;
    std::ranges::stable_sort(source_order_, {},
                             [&](int i) { return std::abs(problem.axes[i].source_stride); });
    while (tile_bytes() * 2 <= kTileBytes) {
      const Run source = run_along(source_order_);
      const Run destination = run_along(destination_order);
      const int axis = source.elements < destination.elements ? source.cut : destination.cut;
      if (axis < 0) break;
      tile_[axis] = std::min(tile_[axis] * 2, problem.axes[axis].extent);
    }
    const bool has_long_runs =
        source_order_[0] == 0 && tile_[0] * problem.element_bytes >= kLongRunBytes;
    is_staged_ = !has_long_runs;
  }

  [[nodiscard]] Int tile_bytes() const {
    return saturating_product(tile_) * problem_.element_bytes;
  }

  [[nodiscard]] Int tiles() const {
    Int count = 1;
    for (std::size_t i = 0; i < tile_.size(); ++i)
      count *= ceil_div(problem_.axes[i].extent, tile_[i]);
    return count;
  }

  // Returns the bytes copied.
  Int copy_tile(Int index, std::byte* destination, const std::byte* source) const {
    PerAxis<Axis> box = problem_.axes;
    Int bytes = problem_.element_bytes;
    for (std::size_t i = 0; i < box.size(); ++i) {
      const Int count = ceil_div(box[i].extent, tile_[i]);
      const Int start = index % count * tile_[i];
      index /= count;
      source += start * box[i].source_stride;
      destination += start * box[i].destination_stride;
      box[i].extent = std::min(tile_[i], box[i].extent - start);
      bytes *= box[i].extent;
    }
    if (is_staged_) {
      copy_staged(destination, source, box);
    } else {
      copy_box(destination, source, box, plane_);
    }
    return bytes;
  }

 private:
  struct Run {
    Int elements;
    int cut;  // The axis that ends the run, or -1 if the tile is the whole tensor.
  };

  [[nodiscard]] Run run_along(const PerAxis<int>& order) const {
    Int elements = 1;
    for (const int axis : order) {
      elements *= tile_[axis];
      if (tile_[axis] < problem_.axes[axis].extent) return {elements, axis};
    }
    return {elements, -1};
  }

  // Rows a power of two apart share cache sets, so gathering from them directly would thrash.
  void copy_staged(std::byte* destination, const std::byte* source, PerAxis<Axis>& box) const {
    alignas(64) std::array<std::byte, kTileBytes> stage;
    PerAxis<Axis> fetch;
    Int stride = problem_.element_bytes;
    for (const int i : source_order_) {
      if (box[i].extent == 1 && !fetch.empty()) continue;
      fetch.push_back({box[i].extent, box[i].source_stride, stride});
      box[i].source_stride = stride;
      stride *= box[i].extent;
    }
    copy_box(stage.data(), source, fetch, plane_);
    box.erase(std::remove_if(box.begin() + 1, box.end(),
                             [](const Axis& axis) { return axis.extent == 1; }),
              box.end());
    copy_box(destination, stage.data(), box, plane_);
  }

  const Canonical& problem_;
  PlaneCopy plane_;
  PerAxis<int> source_order_;
  PerAxis<Int> tile_;
  bool is_staged_ = true;
};

// Copies the elements from `begin` to `end`, counted in destination order. Returns their bytes.
Int copy_remapped(const Canonical& problem, std::byte* destination, const std::byte* source,
                  Int begin, Int end) {
  const Axis& inner = problem.axes[0];
  for (Int index = begin; index < end;) {
    Int from = problem.source_origin;
    Int to = problem.destination_origin;
    Int rest = index;
    for (const Axis& axis : problem.axes) {
      from += rest % axis.extent * axis.source_stride;
      to += rest % axis.extent * axis.destination_stride;
      rest /= axis.extent;
    }
    for (const Int row_end = std::min(end, round_up(index + 1, inner.extent)); index < row_end;
         ++index) {
      std::memcpy(destination + problem.destination_remap(to), source + problem.source_remap(from),
                  problem.element_bytes);
      from += inner.source_stride;
      to += inner.destination_stride;
    }
  }
  return (end - begin) * problem.element_bytes;
}

// Calls copy(begin, end), which returns the bytes that it copied, for parts of `count` items.
void copy_in_parts(Int count, Int item_bytes, const ProgressSink& progress,
                   const std::function<Int(Int, Int)>& copy) {
  const Int part = ceil_div(kTaskBytes, item_bytes);
  const Int tasks = ceil_div(count, part);
  parallel_for(tasks, tasks > 1 ? usable_cores() : 1, [&](Int task) {
    const Int bytes = copy(task * part, std::min(count, (task + 1) * part));
    if (progress) progress(bytes);
  });
}

}  // namespace

void host_copy(Problem problem, void* destination, const void* source,
               const ProgressSink& progress) {
  if (problem.elements() == 0) return;
  check_addresses(problem, reinterpret_cast<std::uintptr_t>(destination),
                  reinterpret_cast<std::uintptr_t>(source));
  // The host needs no alignment, so elements may be as wide as the strides allow.
  problem.source.alignment = problem.destination.alignment = kFullAlignment;
  const Canonical canonical = canonicalize(problem);
  auto* to = static_cast<std::byte*>(destination);
  const auto* from = static_cast<const std::byte*>(source);
  if (!canonical.source_remap.empty() || !canonical.destination_remap.empty()) {
    return copy_in_parts(
        canonical.elements(), canonical.element_bytes, progress,
        [&](Int begin, Int end) { return copy_remapped(canonical, to, from, begin, end); });
  }
  const Tiling tiling(canonical);
  copy_in_parts(tiling.tiles(), tiling.tile_bytes(), progress, [&](Int begin, Int end) {
    Int bytes = 0;
    for (Int i = begin; i < end; ++i)
      bytes +=
          tiling.copy_tile(i, to + canonical.destination_origin, from + canonical.source_origin);
    return bytes;
  });
}

}  // namespace permuted
