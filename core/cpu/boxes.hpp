// Plain loops over a box: a list of axes, innermost first, with their strides for each offset.
#pragma once

#include <optional>

#include "core/lower/canonical.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

using Box = PerAxis<Axis>;

// Where one page of one tensor starts in each strided operand. Offsets count from these.
using HostBases = std::array<std::byte*, kStridedOperands>;

// `turn` counts through the pages, then the tensors. The indices must be in host memory. Returns
// nothing if one is out of range, which means that the page is skipped.
std::optional<HostBases> bases_of(const Stages& stages, const StageValues& values,
                                  const Addresses& addresses, Int turn);

// The offsets of the element that lies `steps` further along an axis.
inline Offsets moved(Offsets at, const Axis& axis, Int steps) {
  for (int offset = 0; offset < kMaxOffsets; ++offset) at[offset] += steps * axis.strides[offset];
  return at;
}

// Sorting by this gives the source's order. An axis along which the source repeats is outermost.
inline Int reading_order(const Axis& axis) {
  return axis.source_stride() == 0 ? kMaxSpanBytes : std::abs(axis.source_stride());
}

// Calls visit(offsets) at each index of the axes, with the first one fastest.
template <class Visit>
// NOLINTNEXTLINE(misc-no-recursion): one level an axis
void for_each_index(std::span<const Axis> axes, const Offsets& corner, const Visit& visit) {
  if (axes.empty()) return visit(corner);
  for (Int i = 0; i < axes.back().extent; ++i)
    for_each_index(axes.first(axes.size() - 1), moved(corner, axes.back(), i), visit);
}

inline std::span<const Axis> axes_from(const Box& box, std::size_t first) {
  return {box.data() + first, box.size() - first};
}

// The offset on one side of each index of the axes, with the first one fastest.
template <class Offset>
void list_offsets(std::span<const Axis> axes, OperandId side, std::vector<Offset>& offsets) {
  offsets.assign(1, 0);
  for (const Axis& axis : axes) {
    const std::size_t inner = offsets.size();
    const auto stride = static_cast<Offset>(axis.strides[side]);
    offsets.resize(inner * axis.extent);
    for (std::size_t i = inner; i < offsets.size(); ++i) offsets[i] = offsets[i - inner] + stride;
  }
}

// Copies element by element, or in runs where both sides have them. Elements have 1 to 16 bytes.
void copy_box(std::byte* destination, const std::byte* source, Box box, Int element_bytes);

}  // namespace permuted
