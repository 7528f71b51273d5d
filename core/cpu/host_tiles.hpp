// Cuts one page of a problem into tiles that stay in the CPU's caches.
#pragma once

#include "core/cpu/boxes.hpp"

namespace permuted {

struct HostTile {
  Offsets corner;
  Box box;  // In the destination's order. It has an axis of extent 1 only if it has no other.

  [[nodiscard]] Int elements() const {
    Int count = 1;
    for (const Axis& axis : box) count *= axis.extent;
    return count;
  }
};

class HostTiles {
 public:
  // The problem must outlive this.
  explicit HostTiles(const Canonical& problem);

  [[nodiscard]] Int most_elements() const { return saturating_product(extents_); }
  [[nodiscard]] Int count() const;
  [[nodiscard]] HostTile at(Int index) const;

 private:
  struct Run {
    Int bytes;
    int cut;  // The axis that ends the run, or -1 if the tile is the whole tensor.
  };

  [[nodiscard]] Run run_along(const PerAxis<int>& order, OperandId side) const;

  const Canonical& problem_;
  PerAxis<Int> extents_;
};

}  // namespace permuted
