// The CPU's way through a box of elements that need more than a copy.
#pragma once

#include "core/canonical.hpp"

namespace permuted {

// One page of one tensor. Offsets count from these.
struct HostBases {
  std::byte* destination = nullptr;
  const std::byte* source = nullptr;
  const std::byte* scale = nullptr;
  const std::byte* bias = nullptr;
};

// The sums over an element's indices.
struct Position {
  Int source = 0;
  Int destination = 0;
  Lanes lanes{};

  [[nodiscard]] Position moved(const Axis& axis, Int steps) const;
};

// Takes each element through the problem's Remaps and stages. `box` is innermost first.
void convert_box(const Canonical& problem, const HostBases& bases, const Position& corner,
                 const PerAxis<Axis>& box);

}  // namespace permuted
