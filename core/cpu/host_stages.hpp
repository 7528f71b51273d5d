// How the CPU moves a box that has padding, a Remap, or a cast with gaps in its destination.
#pragma once

#include "core/cpu/host_arithmetic.hpp"

namespace permuted {

// Whether any element of the box is padding.
bool has_padding(const Canonical& problem, const Tracks& corner, const Box& box);

// Takes each element through the problem's Remaps and stages. `arithmetic` is null with no cast.
void convert_box(const Canonical& problem, const HostBases& bases, const Tracks& corner,
                 const Box& box, HostArithmetic* arithmetic);

}  // namespace permuted
