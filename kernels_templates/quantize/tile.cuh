// Where a block works. Each thread holds a patch of kRows x 8 elements in registers:
//
//              column 0..7   8..15   ..   120..127
//   rows 0..     thread 0      1             15         a warp holds two rows of patches
//   kRows..        16          17            31
#pragma once

#include "common/chunks.cuh"
#include "common/geometry.cuh"
#include "quantize/arguments.cuh"
#include "quantize/scaling.cuh"

namespace permuted::device {

using numbers::Format;
using quantizing::Access;
using quantizing::Arguments;
using quantizing::Element;
using quantizing::kLanesPerRow;
using quantizing::kRun;
using quantizing::kTileColumns;
using quantizing::Reach;
using quantizing::Rule;
using quantizing::Scaling;

struct QuantizeConstants {
  static const numbers::Format kFormat;  // Of the wide values.
  static const Element kElement;
  static const Rule kRule;
  static const Reach kReach;
  static const U32 kBlock;     // The length of a block, or the side of a square.
  static const bool kIsGiven;  // The caller has the tensor's scale or maximum.
  static const Access kValues;
  static const Access kAcross;
  static const Access kDown;
  static const U32 kThreads;
  static const U32 kRows;  // Of a patch.
};

template <class Plan>
constexpr U32 kTileRows = Plan::kThreads / kLanesPerRow * Plan::kRows;

template <class Plan>
PERMUTED_INLINE U32 thread_of() {
  return static_cast<U32>(get_local_id(0)) % Plan::kThreads;
}

// The corner of this thread's patch within the tile.
template <class Plan>
PERMUTED_INLINE U32 first_row() {
  return thread_of<Plan>() / kLanesPerRow * Plan::kRows;
}
template <class Plan>
PERMUTED_INLINE U32 first_column() {
  return thread_of<Plan>() % kLanesPerRow * kRun;
}

template <class T>
PERMUTED_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// How many of the `most` indices from `start` on are below `extent`.
PERMUTED_INLINE U32 count_inside(I64 extent, I64 start, U32 most) {
  return static_cast<U32>(smaller<I64>(larger<I64>(extent - start, 0), most));
}

// The part of a tile that is inside the tensor. Only its last row may be shorter than the others.
struct Inside {
  U32 rows;
  U32 columns;
  U32 last_columns;

  PERMUTED_INLINE U32 columns_in(U32 row) const {
    return row >= rows ? 0 : row + 1 == rows ? last_columns : columns;
  }
};

// One tile of a matrix in global memory.
struct TileView {
  Byte* corner;
  I64 row_stride;
  I64 column_stride;
};

// A block's index, split into its digits.
class TileIndex {
 public:
  PERMUTED_INLINE TileIndex(const quantizing::Grid& grid, U32 index) : grid_(grid) {
    across = take_digit(grid.across, index);
    down = take_digit(grid.down, index);
    batch_ = index;
  }

  // Of this block's matrix.
  PERMUTED_INLINE Byte* start_of(const quantizing::Batched& tensor) const {
    Byte* start = tensor.pointer;
    U32 rest = batch_;
    PERMUTED_NO_UNROLL
    for (U32 i = 0; i < grid_.batch_rank; ++i)
      start += take_digit(grid_.batch[i], rest) * tensor.batch_strides[i];
    return start;
  }

  // From this position on. It counts strides, of which two 4-bit codes share one.
  PERMUTED_INLINE TileView view_of(const quantizing::Matrix& matrix, I64 row, I64 column) const {
    return {start_of(matrix.start) + row * matrix.row_stride + column * matrix.column_stride,
            matrix.row_stride, matrix.column_stride};
  }

  U32 across;
  U32 down;

 private:
  static PERMUTED_INLINE U32 take_digit(const boxes::Extent& extent, U32& index) {
    return Slot<U32>{extent.count, extent.magic, extent.shift, {}}.take_digit(index);
  }

  const quantizing::Grid& grid_;
  U32 batch_;
};

template <class Plan>
struct Tile : TileIndex {
  PERMUTED_INLINE Tile(const Arguments& arguments, U32 index)
      : TileIndex(arguments.grid, index),
        row(I64{down} * kTileRows<Plan>),
        column(I64{across} * kTileColumns) {
    inside.rows = count_inside(arguments.rows, row, kTileRows<Plan>);
    inside.columns = inside.last_columns = count_inside(arguments.columns, column, kTileColumns);
  }

  I64 row;
  I64 column;
  Inside inside;
};

// Writes one entry of a matrix's scales, unless it lies beyond them. The last block of a line also
// writes the padding after it.
template <class Plan>
PERMUTED_INLINE void store_scale(const quantizing::Scales& scales, Byte* start, I64 line, I64 block,
                                 U32 code) {
  constexpr U32 kBytes = quantizing::bytes_of_scale(Plan::kRule);
  if (line >= scales.padded_lines || block >= scales.blocks) return;
  store_global(start + scales.offset_of(line, block),
               bits_of<kBytes>(line < scales.lines ? code : 0));
  if (block + 1 < scales.blocks) return;
  PERMUTED_NO_UNROLL
  while (++block < scales.padded_blocks)
    store_global(start + scales.offset_of(line, block), bits_of<kBytes>(0));
}

}  // namespace permuted::device
