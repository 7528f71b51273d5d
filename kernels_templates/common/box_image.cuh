// For kernels that move tiles by TMA: a tile's place in the tensor, and its image in shared memory.
//
// A tile is a box over every axis. Each side sees it as rows along that side's contiguous axis, cut
// into columns that are one TMA box wide. A column is one box, and lies in one piece.
#pragma once

#include <permuted/device/tma.cuh>

#include "common/constants.cuh"

namespace permuted::device {

// TMA's swizzles XOR the number of a 16-byte chunk with the number of its 128-byte row.
template <U32 kBits>
using ChunkSwizzle = Swizzle<kBits, 4, 3>;
constexpr U32 kSwizzlePeriodBytes = 1024;

// Dim i counts the tiles along axis LoopAxes[i], and dim kRank + i is axis i itself.
template <class Plan>
struct TileStart {
  using Index = typename Plan::Index;

  PERMUTED_INLINE TileStart(const GeometryOf<Plan>& geometry, Index tile) {
    PERMUTED_UNROLL
    for (U32 i = 0; i < Plan::kRank; ++i) {
      const U32 axis = Plan::LoopAxes::at(i);
      const Index digit = i + 1 == Plan::kRank ? tile : geometry.dims[i].take_digit(tile);
      along[axis] = static_cast<U32>(digit) * Plan::Box::at(axis);
    }
  }

  U32 along[Plan::kRank];  // In elements, by axis.
};

// One side's image of a tile. The axes are in the order of its tensor map.
template <class Plan, U32 kColumnBytes, U32 kColumnPitch, U32 kSwizzleBits, U32 kInnerAxis,
          U32... kOuterAxes>
struct BoxImage {
  using Index = typename Plan::Index;
  static constexpr U32 kElementBytes = Plan::kElementBytes;
  static constexpr U32 kRowBytes = Plan::Box::at(kInnerAxis) * kElementBytes;
  static constexpr U32 kRows = Plan::Box::kProduct / Plan::Box::at(kInnerAxis);
  static constexpr U32 kColumns = kRowBytes / kColumnBytes;
  static constexpr U32 kBytes = kColumns * kColumnPitch;

  static_assert(kColumnBytes % kChunkBytes == 0 && kRowBytes % kColumnBytes == 0);
  static_assert(kColumnPitch % 128 == 0, "TMA needs each box aligned in shared memory");

  static PERMUTED_INLINE U32 place(U32 row, U32 byte) {
    return byte / kColumnBytes * kColumnPitch +
           ChunkSwizzle<kSwizzleBits>::apply(row * kColumnBytes + byte % kColumnBytes);
  }

  // Both are for one thread. `buffer` is an offset in shared memory.
  static PERMUTED_INLINE void load(U32 buffer, const tma::TensorMap& map, tma::Barrier& loaded,
                                   const TileStart<Plan>& start) {
    loaded.arrive_and_expect(kRows * kRowBytes);
    for_each_column(buffer, start,
                    [&](Byte* column, auto... at) { tma::load(column, map, loaded, at...); });
  }
  static PERMUTED_INLINE void store(U32 buffer, const tma::TensorMap& map,
                                    const TileStart<Plan>& start) {
    for_each_column(buffer, start,
                    [&](Byte* column, auto... at) { tma::store(map, column, at...); });
    tma::commit_stores();
  }

  // TMA would write a row's last, partial chunk whole, and so overwrite what follows the row. The
  // destination's map ends before that chunk, and the block's threads write its elements.
  static PERMUTED_INLINE void store_row_ends(U32 buffer, const Tensors<Plan>& tensors,
                                             const TileStart<Plan>& start) {
    constexpr U32 kChunkElements = kChunkBytes / kElementBytes;
    const auto* axes = tensors.geometry.dims + Plan::kRank;
    const auto extent = static_cast<U32>(axes[kInnerAxis].extent);
    const U32 first = extent - extent % kChunkElements;
    const U32 first_in_tile = first - start.along[kInnerAxis];
    if (first_in_tile >= Plan::Box::at(kInnerAxis)) return;
    for_each_item_rolled<kRows * kChunkElements, Plan::kThreads>([&](U32 item) {
      const U32 element = item % kChunkElements;
      Index offset = tensors.geometry.origin.destination() + Index{first + element} * kElementBytes;
      bool is_inside = first + element < extent;
      [[maybe_unused]] auto step = [&, row = item / kChunkElements](U32 axis) mutable {
        const U32 index = start.along[axis] + row % Plan::Box::at(axis);
        row /= Plan::Box::at(axis);
        is_inside &= index < axes[axis].extent;
        offset += index * axes[axis].stride.destination();
      };
      (step(kOuterAxes), ...);
      if (!is_inside) return;
      const U32 byte = (first_in_tile + element) * kElementBytes;
      store_global(tensors.destination_at(offset),
                   shared::load<kElementBytes>(buffer + place(item / kChunkElements, byte)));
    });
  }

 private:
  // A map's elements have at most 8 bytes.
  template <class Copy>
  static PERMUTED_INLINE void for_each_column(U32 buffer, const TileStart<Plan>& start, Copy copy) {
    constexpr U32 kTypeBytes = smaller(kElementBytes, 8U);
    PERMUTED_UNROLL
    for (U32 column = 0; column < kColumns; ++column) {
      copy(shared::dynamic_memory() + buffer + column * kColumnPitch,
           start.along[kInnerAxis] * (kElementBytes / kTypeBytes) +
               column * (kColumnBytes / kTypeBytes),
           start.along[kOuterAxes]...);
    }
  }
};

// Barriers lie after the buffers.
PERMUTED_INLINE tma::Barrier& barrier_at(U32 offset, U32 index = 0) {
  return reinterpret_cast<tma::Barrier*>(shared::dynamic_memory() + offset)[index];
}

}  // namespace permuted::device
