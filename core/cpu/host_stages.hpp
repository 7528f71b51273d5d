// How the CPU moves a box of elements that need more than a plain copy.
#pragma once

#include "core/lower/canonical.hpp"

namespace permuted {

// Where one page of one tensor starts in each strided operand. Tracks count from these.
using HostBases = std::array<std::byte*, kStridedOperands>;

// The tracks of the element that lies `steps` further along an axis.
inline Tracks moved(Tracks at, const Axis& axis, Int steps) {
  for (int track = 0; track < kTracks; ++track) at[track] += steps * axis.strides[track];
  return at;
}

// Takes each element through the problem's Remaps and stages. `box` is innermost first.
void convert_box(const Canonical& problem, const HostBases& bases, const Tracks& corner,
                 const PerAxis<Axis>& box);

}  // namespace permuted
