// Finds two tensors of a launch that share a byte, where one of them is written.
#pragma once

#include <optional>

#include "core/lower/overlap.hpp"

namespace permuted {

struct Clash {
  Overlap overlap;
  const OperandRow* written;
  const OperandRow* other;
  Int distance;  // From the other's pointer to that of the written one.
};

// For a list, the time is near linear in its length, even if its members are interleaved.
std::optional<Clash> find_clash(const Problem& problem, const Pointers& pointers);

}  // namespace permuted
