#pragma once

#include "core/cpu/host_tiles.hpp"

namespace permuted {

// Writes the destination's bytes from `begin` to `end`, counted in the canonical order.
void move_nibbles(const Canonical& problem, const HostBases& bases, Int begin, Int end);

// A faster way, for a tile whose first axis has an even extent, and so holds whole bytes.
void move_nibbles(const HostTile& tile, const HostBases& bases);

}  // namespace permuted
