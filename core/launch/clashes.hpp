// Finds two tensors of a launch that share a byte, where one of them is written.
#pragma once

#include <optional>

#include "core/lower/overlap.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

struct Clash {
  Overlap overlap;
  OperandId other;  // What a destination meets.
  Int distance;     // From the other's pointer to that of the destination.
};

// For a list, the time is near linear in its length, even if its members are interleaved.
std::optional<Clash> find_clash(const Problem& problem, const Addresses& addresses);

}  // namespace permuted
