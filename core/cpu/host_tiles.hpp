// Cuts one page of a problem into tiles that stay in the CPU's caches, and moves them.
#pragma once

#include "core/cpu/host_stages.hpp"

namespace permuted {

class HostTiles {
 public:
  // The problem must outlive this.
  explicit HostTiles(const Canonical& problem);

  [[nodiscard]] Int tile_bytes() const;
  [[nodiscard]] Int tiles() const;

  // Returns the bytes written.
  [[nodiscard]] Int move_tile(Int index, HostBases bases) const;

 private:
  struct Run {
    Int elements;
    int cut;  // The axis that ends the run, or -1 if the tile is the whole tensor.
  };

  [[nodiscard]] Run run_along(const PerAxis<int>& order) const;
  void copy_through_buffer(std::byte* destination, const std::byte* source,
                           PerAxis<Axis>& box) const;

  const Canonical& problem_;
  PerAxis<int> source_order_;
  PerAxis<Int> tile_;
  bool is_buffered_ = true;
};

}  // namespace permuted
