// How the CPU moves a box that has padding, a Remap, or a cast with gaps in its destination.
#pragma once

#include "core/cpu/host_expression.hpp"

namespace permuted {

// Whether any element of the box is padding.
bool has_padding(const Canonical& problem, const Offsets& corner, const Box& box);

// Takes each element through the problem's Remaps and stages. `expression` is null if it has none.
void convert_box(const Canonical& problem, const HostBases& bases, const Offsets& corner,
                 const Box& box, HostExpression* expression);

}  // namespace permuted
