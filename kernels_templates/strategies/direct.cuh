// The kernel for an innermost axis that is contiguous on both sides, but not aligned. Its stretches
// ("cells") only change places, so they are realigned in registers, with no shared memory between.
//
//   source         ..[ cell a0 ][ cell b0 ]....[ cell a1 ][ cell b1 ]..
//
//   destination    row a   ..[ cell a0 ][ cell a1 ]..      a tile is a stretch of a few rows
//                  row b   ..[ cell b0 ][ cell b1 ]..
//   chunks                 |    |    |    |    |    |      aligned; one may span two cells
//
// The rows of a tile are those whose cells are neighbours in the source, which keeps reads long
// too.
#pragma once

#include "common/constants.cuh"

namespace permuted::device {

// The source's window counts the rows, and the destination's the elements along a row.
struct DirectConstants : WindowConstants {
  static const U32 kBoundaryBytes;  // Blocks meet at destination addresses that are its multiples.
};

template <class Plan>
class Direct {
  using Index = typename Plan::Index;
  using Offsets = OffsetsOf<Plan>;
  using Rows = typename Plan::SourceWindow;
  using Columns = typename Plan::DestinationWindow;  // Its innermost axis is the cell.

  static constexpr U32 kThreads = Plan::kThreads;
  static constexpr U32 kElementBytes = Plan::kElementBytes;
  static constexpr U32 kChunkElements = kChunkBytes / kElementBytes;
  static constexpr U32 kRowChunks = Columns::kSize / kChunkElements;
  static constexpr U32 kChunks = Rows::kSize * kRowChunks;
  static constexpr U32 kRounds = ceil_div(kChunks, kThreads);

  static_assert(kHasSoundConstants<Plan>);
  static_assert(kElementBytes < kChunkBytes, "whole chunks need no realigning");
  static_assert(Plan::Expression::kIsEmpty && Plan::kMasks == 0, "it only moves bytes");
  static_assert(Plan::kBoundaryBytes % kChunkBytes == 0, "blocks meet between chunks");
  static_assert(Columns::kSize * kElementBytes % Plan::kBoundaryBytes == 0,
                "every tile of a row is moved back by the same bytes");
  static_assert(kRounds <= 32, "one word holds a bit for each round");

 public:
  PERMUTED_INLINE explicit Direct(const Tensors<Plan>& tensors)
      : tensors_(tensors),
        corner_(Plan::Grid::corner(tensors.geometry, tensors.tile)),
        rows_(Rows::extent(tensors.geometry)),
        columns_(Columns::extent(tensors.geometry)) {}

  PERMUTED_INLINE void run() const {
    Pending pending[kRounds];
    U32 clipped_rounds = 0;
    for_each_item<kChunks, kThreads>([&](U32 item, U32 round) {
      const Place place = locate(item);
      pending[round].target = place.row.destination() + place.column * kElementBytes;
      pending[round].loaded = place.is_whole && load(place, pending[round]);
      if (place.is_whole && !pending[round].loaded) clipped_rounds |= only_bit(round);
    });
    for_each_item<kChunks, kThreads>([&](U32, U32 round) {
      const Pending& chunk = pending[round];
      if (chunk.loaded) store_global(tensors_.destination_at(chunk.target), assemble(chunk));
    });
    copy_clipped_chunks(clipped_rounds);
    copy_row_edges();
  }

 private:
  // One aligned chunk of the destination.
  struct Place {
    Offsets row;
    Index column;
    bool is_whole;
  };

  // The aligned source chunks around 16 unaligned bytes.
  struct Piece {
    Chunk low;
    Chunk high;
    U32 shift;
  };

  // A cell has 16 bytes or more, so a destination chunk has pieces of at most two cells.
  struct Pending {
    Piece front;
    Piece back;
    U32 front_bytes;
    Index target;
    bool loaded;
  };

  PERMUTED_INLINE Offsets row_offsets(Index row) const {
    return corner_.offsets + Rows::at(tensors_.geometry, row);
  }

  PERMUTED_INLINE Index source_of(Offsets row, Index column) const {
    return row.source() + Columns::at(tensors_.geometry, column).source();
  }

  // A tile's part of each row is shifted back to start at a multiple of kBoundaryBytes, so that
  // blocks never share a sector.
  PERMUTED_INLINE Place locate(U32 item) const {
    const Index row = corner_.source_start + item / kRowChunks;
    const Offsets offsets = row_offsets(row);
    const U32 lag = bytes_past_aligned<Plan::kBoundaryBytes>(
        tensors_.destination_address(offsets.destination()));
    const Index column =
        corner_.destination_start + item % kRowChunks * kChunkElements - lag / kElementBytes;
    const bool is_whole = row < rows_ && column < columns_ && columns_ - column >= kChunkElements;
    return {offsets, column, is_whole};
  }

  // Returns false if an aligned load would reach outside the source.
  PERMUTED_INLINE bool load(const Place& place, Pending& pending) const {
    const auto& cell = tensors_.geometry.dims[Columns::kInnerDim];
    Index column = place.column;
    const Index left = smaller<Index>(cell.extent - cell.take_digit(column), kChunkElements);
    pending.front_bytes = static_cast<U32>(left) * kElementBytes;
    pending.back = {};
    if (!load_piece(source_of(place.row, place.column), pending.front)) return false;
    if (left == kChunkElements) return true;
    const Index back = source_of(place.row, place.column + left);
    return load_piece(back - pending.front_bytes, pending.back);
  }

  PERMUTED_INLINE bool load_piece(Index offset, Piece& piece) const {
    piece.shift = bytes_past_aligned<kChunkBytes>(tensors_.source_address(offset));
    const Index aligned = offset - piece.shift;
    if (!tensors_.can_read(aligned, 2 * kChunkBytes)) return false;
    piece.low = load_global<kChunkBytes>(tensors_.source_at(aligned));
    piece.high = load_global<kChunkBytes>(tensors_.source_at(aligned) + kChunkBytes);
    return true;
  }

  static PERMUTED_INLINE Chunk assemble(const Pending& pending) {
    const Piece& front = pending.front;
    const Piece& back = pending.back;
    return splice(realign<kElementBytes>(front.low, front.high, front.shift),
                  realign<kElementBytes>(back.low, back.high, back.shift), pending.front_bytes);
  }

  PERMUTED_INLINE void copy_element(Offsets row, Index column) const {
    store_global(tensors_.destination_at(row.destination() + column * kElementBytes),
                 load_global<kElementBytes>(tensors_.source_at(source_of(row, column))));
  }

  // Copies, element by element, the few chunks whose aligned loads would reach outside the source.
  PERMUTED_INLINE void copy_clipped_chunks(U32 rounds) const {
    if (rounds == 0) return;
    for_each_item_rolled<kChunks, kThreads>([&](U32 item) {
      if (!has_bit(rounds, item / kThreads)) return;
      const Place place = locate(item);
      PERMUTED_NO_UNROLL
      for (U32 i = 0; i < kChunkElements; ++i) copy_element(place.row, place.column + i);
    });
  }

  // A row of `bytes` bytes at `address` has up to two partial chunks: its head and its tail. The
  // first kChunkElements numbers stand for the head's elements, and as many more for the tail's.
  // Returns that element's offset in the row, or at least `bytes` if there is no such element.
  static PERMUTED_INLINE Index edge_element(U32 number, U32 address, Index bytes) {
    const U32 head = bytes_until_aligned<kChunkBytes>(address);
    const U32 offset = number * kElementBytes;
    if (offset < kChunkBytes) return offset < head ? offset : bytes;
    if (bytes <= head) return bytes;
    return bytes - (bytes - head) % kChunkBytes + (offset - kChunkBytes);
  }

  // The partial chunks at both ends of a row. Each is written by the block that wrote the whole
  // chunk next to it.
  PERMUTED_INLINE void copy_row_edges() const {
    constexpr U32 kEdgeElements = 2 * kChunkElements;
    const Index start = corner_.destination_start;
    if (start != 0 && start + Columns::kSize < columns_) return;
    for_each_item_rolled<Rows::kSize * kEdgeElements, kThreads>([&](U32 item) {
      const Index row = corner_.source_start + item / kEdgeElements;
      const Offsets offsets = row_offsets(row);
      const U32 address = tensors_.destination_address(offsets.destination());
      const Index column =
          edge_element(item % kEdgeElements, address, columns_ * kElementBytes) / kElementBytes;
      const U32 lag = bytes_past_aligned<Plan::kBoundaryBytes>(address) / kElementBytes;
      const bool is_ours = column + lag - start < Columns::kSize;
      if (row < rows_ && column < columns_ && is_ours) copy_element(offsets, column);
    });
  }

  const Tensors<Plan>& tensors_;
  const Corner<Offsets> corner_;
  const Index rows_;
  const Index columns_;
};

template <class Plan>
PERMUTED_INLINE void run_direct(const Tensors<Plan>& tensors) {
  Direct<Plan>(tensors).run();
}

}  // namespace permuted::device
