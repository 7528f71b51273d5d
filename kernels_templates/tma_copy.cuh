// A TMA copy between views with the same contiguous axis. No thread touches the data: one starts
// the loads of all the block's tiles, and stores each as it lands, while the later ones are in
// flight.
#pragma once

#include "tma_tile.cuh"

namespace permuted::device {

template <class Plan>
PERMUTED_INLINE void tma_copy(const Tensors<Plan>& tensors, const tma::TensorMap& source,
                              const tma::TensorMap& destination) {
  using Index = typename Plan::Index;
  using Image = typename Plan::DestinationImage;  // The source's is the same.
  constexpr U32 kStages = Plan::kTilesPerBlock;
  constexpr U32 kBarriers = kStages * Image::kBytes;

  Index tiles = 1;
  PERMUTED_UNROLL
  for (U32 i = 0; i < Plan::kRank; ++i) tiles *= tensors.geometry.slots[i].extent;
  const Index first = static_cast<Index>(get_group_id(0)) * kStages;
  const auto for_each_stage = [&](auto visit) {
    PERMUTED_UNROLL
    for (U32 stage = 0; stage < kStages; ++stage) {
      if (first + stage >= tiles) break;
      visit(stage * Image::kBytes, barrier_at(kBarriers, stage),
            TileStart<Plan>(tensors.geometry, first + stage));
    }
  };

  const bool is_leader = get_local_id(0) == 0;
  if (is_leader) {
    for_each_stage([&](U32 buffer, tma::Barrier& loaded, const TileStart<Plan>& start) {
      loaded.init();
      Image::load(buffer, source, loaded, start);
    });
  }
  if constexpr (Plan::kHasRowEnds) {
    barrier();
  } else if (!is_leader) {
    return;
  }
  for_each_stage([&](U32 buffer, tma::Barrier& loaded, const TileStart<Plan>& start) {
    loaded.wait(0);
    if (is_leader) Image::store(buffer, destination, start);
    if constexpr (Plan::kHasRowEnds) Image::store_row_ends(buffer, tensors, start);
  });
  if (is_leader) tma::wait_for_store_reads();
}

}  // namespace permuted::device
