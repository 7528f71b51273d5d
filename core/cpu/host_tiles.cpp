#include "core/cpu/host_tiles.hpp"

#include <numeric>

namespace permuted {
namespace {

// Two copies of a tile stay in the L2 cache.
constexpr Int kTileBytes = 256 * kKiB;
// A run that is written must read the cache lines at its ends, so it is made this much longer.
constexpr Int kDestinationRunFactor = 4;

}  // namespace

HostTiles::HostTiles(const Canonical& problem)
    : problem_(problem), extents_(problem.axes.size(), 1) {
  if (problem.stages.in_place) {
    for (int i = 0; i < problem.stages.group_axes; ++i) extents_[i] = problem.axes[i].extent;
    return;
  }
  PerAxis<int> destination_order(problem.axes.size());
  std::iota(destination_order.begin(), destination_order.end(), 0);
  PerAxis<int> source_order = destination_order;
  std::ranges::stable_sort(source_order, {}, [&](int i) { return reading_order(problem.axes[i]); });
  while (most_elements() * problem.source().element_bytes * 2 <= kTileBytes) {
    const Run source = run_along(source_order, kSource);
    const Run destination = run_along(destination_order, kDestination);
    const int axis =
        source.bytes * kDestinationRunFactor < destination.bytes ? source.cut : destination.cut;
    if (axis < 0) break;
    extents_[axis] = std::min(extents_[axis] * 2, problem.axes[axis].extent);
  }
}

Int HostTiles::count() const {
  Int count = 1;
  for (std::size_t i = 0; i < extents_.size(); ++i)
    count *= ceil_div(problem_.axes[i].extent, extents_[i]);
  return count;
}

HostTile HostTiles::at(Int index) const {
  HostTile tile{.corner = problem_.origins};
  for (std::size_t i = 0; i < extents_.size(); ++i) {
    const Axis& axis = problem_.axes[i];
    const Int count = ceil_div(axis.extent, extents_[i]);
    const Int start = index % count * extents_[i];
    index /= count;
    tile.corner = moved(tile.corner, axis, start);
    if (const Int extent = std::min(extents_[i], axis.extent - start); extent > 1)
      tile.box.push_back({extent, axis.strides});
  }
  if (tile.box.empty()) tile.box.push_back({1, problem_.axes[0].strides});
  merge_neighbours(tile.box);
  return tile;
}

HostTiles::Run HostTiles::run_along(const PerAxis<int>& order, OperandId side) const {
  Int bytes = problem_.operands[side].element_bytes;
  for (const int axis : order) {
    bytes *= extents_[axis];
    if (extents_[axis] < problem_.axes[axis].extent) return {bytes, axis};
  }
  return {bytes, -1};
}

}  // namespace permuted
