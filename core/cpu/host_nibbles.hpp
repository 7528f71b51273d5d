#pragma once

#include "core/cpu/boxes.hpp"

namespace permuted {

// Writes the destination's bytes from `begin` to `end`, counted in the canonical order.
void move_nibbles(const Canonical& problem, const HostBases& bases, Int begin, Int end);

}  // namespace permuted
