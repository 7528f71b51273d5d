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
  static const bool kPrefetchesEdges;  // The sectors that a column shares with the tile above.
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
  PERMUTED_INLINE U32 rows_with(U32 column) const {
    return column < last_columns ? rows : column < columns ? rows - 1 : 0;
  }
};

// One tile of a matrix in global memory.
struct TileView {
  Byte* corner;
  I64 row_stride;
  I64 column_stride;
};

// Calls visit(row, is_inside, address) for the start of each run of this thread's patch, which lies
// `offset` bytes into its row. Stepping from row to row is far cheaper than 64-bit products.
template <class Plan, class Visit>
PERMUTED_INLINE void for_each_run(const TileView& view, const Inside& inside, I64 offset,
                                  Visit visit) {
  const U32 rows =
      larger(inside.rows_with(first_column<Plan>()), first_row<Plan>()) - first_row<Plan>();
  Byte* address = view.corner + first_row<Plan>() * view.row_stride + offset;
  PERMUTED_UNROLL
  for (U32 row = 0; row < Plan::kRows; ++row, address += view.row_stride)
    visit(row, row < rows, address);
}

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
    return take_digit_by_magic(index, extent.count, extent.magic, extent.shift);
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

// The scales of one tile, by line and block within it. A tile starts at multiples of its own
// extents, which are powers of two. So no digit carries, and offsets add up.
template <class Plan>
class TileScales {
  static constexpr U32 kBytes = quantizing::bytes_of_scale(Plan::kRule);
  static constexpr U32 kMostLines = larger(kTileRows<Plan>, kTileColumns);

 public:
  PERMUTED_INLINE TileScales(const TileIndex& tile, const quantizing::Scales& scales,
                             I64 first_line, I64 first_block)
      : scales_(scales),
        corner_(tile.start_of(scales.start) + scales.offset_of(first_line, first_block)),
        lines_(count_inside(scales.lines, first_line, kMostLines)),
        padded_lines_(count_inside(scales.padded_lines, first_line, kMostLines)),
        blocks_(count_inside(scales.blocks, first_block, kTileColumns)),
        first_block_(first_block) {}

  [[nodiscard]] PERMUTED_INLINE U32 load(U32 line, U32 block) const {
    return reinterpret_cast<const Bits<kBytes>*>(corner_ + scales_.offset_of(line, block))->word[0];
  }

  // L2 must fill a sector that is written only in part. That costs far less if it starts early. Of
  // the tiles that share a sector, the one that comes first asks for it.
  PERMUTED_INLINE void prefetch(U32 line) const {
    constexpr U32 kOwnBytes = kMostLines / Plan::kBlock * kBytes;
    if (scales_.line_strides[0] <= kChunkBytes || line >= lines_ || blocks_ == 0) return;
    const Byte* address = corner_ + scales_.offset_of(line, 0);
    if (first_block_ == 0 ||
        bytes_past_aligned<kSectorBytes>(reinterpret_cast<U64>(address)) < kOwnBytes)
      hardware::prefetch_written(address);
  }

  // Unless it lies beyond the scales. The last block of a line also writes the padding after it.
  PERMUTED_INLINE void store(U32 line, U32 block, U32 code) const {
    const bool is_inside = line < padded_lines_ && block < blocks_;
    Byte* address = corner_ + scales_.offset_of(line, block);
    store_global_if(is_inside, address, bits_of<kBytes>(line < lines_ ? code : 0));
    if (scales_.blocks == scales_.padded_blocks || !is_inside || block + 1 < blocks_) return;
    const I64 last = first_block_ + block;
    PERMUTED_NO_UNROLL
    for (I64 later = last + 1; later < scales_.padded_blocks; ++later) {
      store_global(address + (scales_.offset_of(0, later) - scales_.offset_of(0, last)),
                   bits_of<kBytes>(0));
    }
  }

 private:
  const quantizing::Scales& scales_;
  Byte* corner_;
  U32 lines_;
  U32 padded_lines_;
  U32 blocks_;
  I64 first_block_;
};

}  // namespace permuted::device
