// The TMA kernels. A tile is a box over every axis, which the copy engine moves.
//
//   copy        source --TMA--> [ image ] --TMA--> destination
//
//   transpose   source --TMA--> [ source image ]          +---+---+      +---+---+
//                                     | threads turn      | a | b |  ->  | a'| c'|
//                                     v squares           | c | d |      | b'| d'|
//                               [ destination image ]     +---+---+      +---+---+
//                                     '--TMA--> destination
//
// In a copy no thread touches the data. One thread starts the loads of all the block's tiles, and
// stores each tile as it arrives. In a transpose a tile is a batch of matrices, and each thread
// transposes a square whose side is one 16-byte chunk, so that it reads and writes shared memory in
// whole chunks only.
#pragma once

#include "common/box_image.cuh"

namespace permuted::device {

struct TmaConstants : CommonConstants {
  static const U32 kRank;
  struct Box;               // Numbers: the tile's extent along each axis.
  struct LoopAxes;          // Numbers: the axis of each digit of the tile index, fastest first.
  struct SourceImage;       // A BoxImage: how the tile lies in shared memory after its load,
  struct DestinationImage;  // and before its store.
  static const bool kTransposes;    // The two sides have different contiguous axes.
  static const U32 kTilesPerBlock;  // Above 1 only for a copy.
  static const U32 kSecondBuffer;   // Where a transpose keeps the destination's image.
  static const bool kHasRowEnds;    // Destination rows may end inside a chunk.
};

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
    // writes. Where a square is a single element, the swizzle alone spreads the columns.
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

template <class Plan>
PERMUTED_INLINE void tma_copy(const Tensors<Plan>& tensors, const tma::TensorMap& source,
                              const tma::TensorMap& destination) {
  using Index = typename Plan::Index;
  using Image = typename Plan::DestinationImage;  // The source's is the same.
  constexpr U32 kTiles = Plan::kTilesPerBlock;
  constexpr U32 kBarriers = kTiles * Image::kBytes;

  Index tiles = 1;
  PERMUTED_UNROLL
  for (U32 i = 0; i < Plan::kRank; ++i) tiles *= tensors.geometry.dims[i].extent;
  const Index first = static_cast<Index>(get_group_id(0)) * kTiles;
  const auto for_each_tile = [&](auto visit) {
    PERMUTED_UNROLL
    for (U32 tile = 0; tile < kTiles; ++tile) {
      if (first + tile >= tiles) break;
      visit(tile * Image::kBytes, barrier_at(kBarriers, tile),
            TileStart<Plan>(tensors.geometry, first + tile));
    }
  };

  const bool is_leader = get_local_id(0) == 0;
  if (is_leader) {
    for_each_tile([&](U32 buffer, tma::Barrier& loaded, const TileStart<Plan>& start) {
      loaded.init();
      Image::load(buffer, source, loaded, start);
    });
  }
  if constexpr (Plan::kHasRowEnds) {
    barrier();
  } else if (!is_leader) {
    return;
  }
  for_each_tile([&](U32 buffer, tma::Barrier& loaded, const TileStart<Plan>& start) {
    loaded.wait(0);
    if (is_leader) Image::store(buffer, destination, start);
    if constexpr (Plan::kHasRowEnds) Image::store_row_ends(buffer, tensors, start);
  });
  if (is_leader) tma::wait_for_store_reads();
}

template <class Plan>
PERMUTED_INLINE void run_tma(const Tensors<Plan>& tensors, const tma::TensorMap& source,
                             const tma::TensorMap& destination) {
  static_assert(kHasSoundConstants<Plan>);
  static_assert(Plan::kRank >= 1 && Plan::kRank <= 5, "a tensor map has at most 5 axes");
  static_assert(Plan::Expression::kIsEmpty && Plan::kMasks == 0, "it only moves bytes");
  if constexpr (Plan::kTransposes) {
    static_assert(Plan::kTilesPerBlock == 1 && Plan::kSecondBuffer >= Plan::SourceImage::kBytes);
    static_assert(Plan::kSecondBuffer % kSwizzlePeriodBytes == 0, "a swizzle follows the address");
    tma_transpose(tensors, source, destination);
  } else {
    tma_copy(tensors, source, destination);
  }
}

}  // namespace permuted::device
