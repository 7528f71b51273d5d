// Lowers pages, slots and lists: what blocks count through beside the tiles.
#pragma once

#include "core/lower/sides.hpp"

namespace permuted {

// Takes the page axis out of a Problem, step by step. Without pages, each step does nothing.
class PageLowering {
 public:
  // `logical` is the padded source's shape. It gets the count of the pages that are moved.
  PageLowering(const Permutation& given, PerAxis<Int>& logical, Problem& problem);

  // A destination that has page indices, or is in place, may hold more pages than are moved. Those
  // pages are its pool, and the result's shape shows them.
  void size_pool(const Rearrangement& parts);

  // With slots, it takes the axis of whole pages out of the destination's strides.
  void take_whole_pages(PerAxis<Int>& destination_strides) const;

  // For a Problem with strides along all elementary axes. It leaves the page axis the extent 1.
  void take_page_axis(Rearrangement& parts) const;

  // The elementary axes' extents, with all of the source's pages.
  [[nodiscard]] PerAxis<Int> source_extents(const Rearrangement& parts) const;

 private:
  [[nodiscard]] bool has_indices(OperandId side) const {
    return problem_.stages.index_bytes[side] > 0;
  }
  void read_indices(PerAxis<Int>& logical);
  void read_slots();

  const Permutation& given_;
  Problem& problem_;
  Int page_axis_ = -1;  // In the source,
  Int pool_axis_ = -1;  // and in the result, if that has a pool.
};

void read_list(Int list_length, Problem& problem);

}  // namespace permuted
