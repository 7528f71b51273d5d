#pragma once

#include "core/cpu/host_tiles.hpp"

namespace permuted {

// Writes the destination's bytes from `begin` to `end`, counted in the canonical order.
void move_nibbles(const Canonical& problem, const HostBases& bases, Int begin, Int end);

// A faster way, for a tile whose first axis has an even extent, and so holds whole bytes: HostMover
// turns it with a byte for each nibble. The offsets and the strides of packed memory count nibbles.
// The other side is dense, in the order of the box.
void unpack_box(std::byte* to, const std::byte* packed, Int first, const Box& box);
void pack_box(std::byte* packed, Int first, const std::byte* from, const Box& box);

}  // namespace permuted
