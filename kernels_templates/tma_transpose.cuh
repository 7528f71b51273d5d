// A transpose through swizzled shared memory: TMA in, turn in registers, TMA out.
//
// A tile is a batch of matrices. Each thread takes a square whose side is one 16-byte chunk, so
// that it reads and writes shared memory in whole chunks only.
#pragma once

#include "tma_tile.cuh"

namespace permuted::device {

template <class Plan>
PERMUTED_INLINE void transpose_squares(U32 from, U32 to) {
  using Source = typename Plan::SourceImage;
  using Destination = typename Plan::DestinationImage;
  constexpr U32 kElementBytes = Plan::kElementBytes;
  constexpr U32 kSide = kChunkBytes / kElementBytes;
  constexpr U32 kAcross = Source::kRowBytes / kChunkBytes;
  constexpr U32 kDown = Destination::kRowBytes / kChunkBytes;

  for_each_item<Source::kRows / kSide * kAcross, Plan::kThreads>([&](U32 item, U32) {
    // Neighbouring threads go down a diagonal. Then their reads differ in column, and so do their
    // writes. Squares of one element get that from the swizzle alone.
    const U32 across = item % kAcross;
    const U32 down = (item / kAcross + (kSide > 1 ? across : 0)) % kDown;
    const U32 matrix = item / (kAcross * kDown);
    Chunk rows[kSide];
    PERMUTED_UNROLL
    for (U32 i = 0; i < kSide; ++i) {
      const U32 row = (matrix * kDown + down) * kSide + i;
      rows[i] = shared::load<kChunkBytes>(from + Source::place(row, across * kChunkBytes));
    }
    PERMUTED_UNROLL
    for (U32 j = 0; j < kSide; ++j) {
      const U32 row = (matrix * kAcross + across) * kSide + j;
      shared::store(
          to + Destination::place(row, down * kChunkBytes),
          pack<kElementBytes, kSide>([&](U32 i) { return element_of<kElementBytes>(rows[i], j); }));
    }
  });
}

template <class Plan>
PERMUTED_INLINE void tma_transpose(const Tensors<Plan>& tensors, const tma::TensorMap& source,
                                   const tma::TensorMap& destination) {
  using Source = typename Plan::SourceImage;
  using Destination = typename Plan::DestinationImage;
  constexpr U32 kTurned = Plan::kSecondBuffer;

  tma::Barrier& loaded = barrier_at(kTurned + Destination::kBytes);
  const TileStart<Plan> start(tensors.geometry, static_cast<typename Plan::Index>(get_group_id(0)));
  const bool is_leader = get_local_id(0) == 0;
  if (is_leader) {
    loaded.init();
    Source::load(0, source, loaded, start);
  }
  barrier();
  loaded.wait(0);
  transpose_squares<Plan>(0, kTurned);
  tma::fence();
  barrier();
  if (is_leader) Destination::store(kTurned, destination, start);
  if constexpr (Plan::kHasRowEnds) Destination::store_row_ends(kTurned, tensors, start);
  if (is_leader) tma::wait_for_store_reads();
}

}  // namespace permuted::device
