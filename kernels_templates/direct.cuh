// The kernel for an innermost axis that is contiguous on both sides, but not aligned. Its stretches
// ("cells") only change places, so they are realigned in registers, with no shared memory between.
//
// A block writes a stretch of each of a few destination rows. The rows are those whose cells are
// neighbours in the source, which keeps reads long as well.
#pragma once

#include "stages.cuh"

namespace permuted::device {

template <class Plan>
class Direct {
  using Index = typename Plan::Index;
  using Rows = typename Plan::SourceWindow;
  using Columns = typename Plan::DestinationWindow;  // Its innermost axis is the cell.

  static constexpr U32 kThreads = Plan::kThreads;
  static constexpr U32 kElementBytes = Plan::kElementBytes;
  static constexpr U32 kChunkElements = kChunkBytes / kElementBytes;
  static constexpr U32 kRowChunks = Columns::kSize / kChunkElements;
  static constexpr U32 kChunks = Rows::kSize * kRowChunks;
  static constexpr U32 kRounds = ceil_div(kChunks, kThreads);
  static_assert(kElementBytes < kChunkBytes && kRounds <= 32);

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
      pending[round].target = place.row.destination + place.column * kElementBytes;
      pending[round].loaded = place.is_whole && load(place, pending[round]);
      if (place.is_whole && !pending[round].loaded) clipped_rounds |= 1U << round;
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
    Offsets<Index> row;
    Index column;
    bool is_whole;
  };

  // The aligned source chunks around 16 unaligned bytes.
  struct Piece {
    Chunk low;
    Chunk high;
    U32 shift;
  };

  // A cell has 16 bytes or more, so a destination chunk has pieces of at most two.
  struct Pending {
    Piece front;
    Piece back;
    U32 front_bytes;
    Index target;
    bool loaded;
  };

  PERMUTED_INLINE Offsets<Index> row_offsets(Index row) const {
    return corner_.offsets + Rows::at(tensors_.geometry, row);
  }

  PERMUTED_INLINE Index source_of(Offsets<Index> row, Index column) const {
    return row.source + Columns::at(tensors_.geometry, column).source;
  }

  // Each row's stretch is moved back to a boundary, so that blocks never share a sector.
  PERMUTED_INLINE Place locate(U32 item) const {
    const Index row = corner_.source_start + item / kRowChunks;
    const Offsets<Index> offsets = row_offsets(row);
    const U32 lag = tensors_.destination_bits(offsets.destination) % Plan::kBoundaryBytes;
    const Index column =
        corner_.destination_start + item % kRowChunks * kChunkElements - lag / kElementBytes;
    const bool is_whole = row < rows_ && column < columns_ && columns_ - column >= kChunkElements;
    return {offsets, column, is_whole};
  }

  // Returns false if an aligned load would reach outside the source.
  PERMUTED_INLINE bool load(const Place& place, Pending& pending) const {
    const Slot<Index>& cell = tensors_.geometry.slots[Columns::kInnerSlot];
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
    piece.shift = tensors_.source_bits(offset) % kChunkBytes;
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

  PERMUTED_INLINE void copy_element(Offsets<Index> row, Index column) const {
    store_global(tensors_.destination_at(row.destination + column * kElementBytes),
                 load_global<kElementBytes>(tensors_.source_at(source_of(row, column))));
  }

  // The few chunks that come from the very ends of the source.
  PERMUTED_INLINE void copy_clipped_chunks(U32 rounds) const {
    if (rounds == 0) return;
    for_each_item_rolled<kChunks, kThreads>([&](U32 item) {
      if ((rounds >> (item / kThreads) & 1) == 0) return;
      const Place place = locate(item);
      PERMUTED_NO_UNROLL
      for (U32 i = 0; i < kChunkElements; ++i) copy_element(place.row, place.column + i);
    });
  }

  // A range of `bytes` bytes that starts `misalignment` past a chunk boundary has up to two partial
  // chunks. This numbers their elements: slots 0 to 15 / kElementBytes are the head's, and as many
  // more the tail's. Returns the element's offset in the range, or `bytes` or more for an idle
  // slot.
  static PERMUTED_INLINE Index edge_element(U32 slot, U32 misalignment, Index bytes) {
    const U32 head = (0U - misalignment) % kChunkBytes;
    const U32 offset = slot * kElementBytes;
    if (offset < kChunkBytes) return offset < head ? offset : bytes;
    if (bytes <= head) return bytes;
    return bytes - (bytes - head) % kChunkBytes + (offset - kChunkBytes);
  }

  // The partial chunks at both ends of a row. Each goes to the block that wrote its neighbour.
  PERMUTED_INLINE void copy_row_edges() const {
    constexpr U32 kSlots = 2 * kChunkElements;
    const Index start = corner_.destination_start;
    if (start != 0 && start + Columns::kSize < columns_) return;
    for_each_item_rolled<Rows::kSize * kSlots, kThreads>([&](U32 item) {
      const Index row = corner_.source_start + item / kSlots;
      const Offsets<Index> offsets = row_offsets(row);
      const U32 bits = tensors_.destination_bits(offsets.destination);
      const Index column =
          edge_element(item % kSlots, bits, columns_ * kElementBytes) / kElementBytes;
      const bool is_ours =
          column + bits % Plan::kBoundaryBytes / kElementBytes - start < Columns::kSize;
      if (row < rows_ && column < columns_ && is_ours) copy_element(offsets, column);
    });
  }

  const Tensors<Plan>& tensors_;
  const Corner<Index> corner_;
  const Index rows_;
  const Index columns_;
};

template <class Plan>
PERMUTED_INLINE void direct(const Tensors<Plan>& tensors) {
  Direct<Plan>(tensors).run();
}

}  // namespace permuted::device
