// Writing a tile whose patches are in registers. Aligned rows go straight to global memory. All
// else is first encoded into shared memory, in the order of its lines there. A thread that encodes
// down the columns of its patch has thereby turned it, so only narrow codes pass through.
#pragma once

#include "common/cells.cuh"
#include "quantize/tile.cuh"

namespace permuted::device {

// An encoding has kBits for each element, and joins an even number of them.
template <Element kElement>
struct AsCodes {
  static constexpr U32 kBits = quantizing::bits_of_element(kElement);

  template <U32 kCount, class ValueAt>
  static PERMUTED_INLINE auto encode(ValueAt value_at) {
    return pack<kBits / 4, kCount / 2>([&](U32 i) {
      return bits_of<kBits / 4>(quantizing::encode_elements<hardware::Math, kElement>(
          {value_at(2 * i), value_at(2 * i + 1)}));
    });
  }
};

template <numbers::Format kFormat>
struct AsValues {
  static constexpr U32 kBits = 8 * numbers::bytes_of(kFormat);

  template <U32 kCount, class ValueAt>
  static PERMUTED_INLINE auto encode(ValueAt value_at) {
    return pack<kBits / 4, kCount / 2>([&](U32 i) {
      return bits_of<kBits / 4>(numbers::encode_pair<hardware::Math, kFormat, false>(
          {value_at(2 * i), value_at(2 * i + 1)}));
    });
  }
};

// kLines lines of kLineBytes in shared memory, on their way out. kUnitBytes is what a stride steps
// over: an element, or a byte with two.
template <U32 kLines, U32 kLineBytes, U32 kUnitBytes, U32 kThreads>
struct Staged {
  static constexpr U32 kLineChunks = kLineBytes / kChunkBytes;

  // Neighbouring threads turn lines that are kRun apart. A spare chunk parts them in the banks.
  static PERMUTED_INLINE constexpr U32 start_of(U32 line) {
    return line * kLineBytes + line / kRun * kChunkBytes;
  }

  template <U32 kBytes>
  PERMUTED_INLINE Bits<kBytes>& at(U32 line, U32 byte) {
    return *reinterpret_cast<Bits<kBytes>*>(reinterpret_cast<Byte*>(chunks) + start_of(line) +
                                            byte);
  }

  // bytes_in(line) is how much of a line lies inside the tensor. `length_bits` is the OR of those.
  template <class BytesIn>
  PERMUTED_INLINE void write_out(Byte* corner, I64 line_stride, I64 step, U32 length_bits,
                                 BytesIn bytes_in) {
    if (step != kUnitBytes) return write_units(corner, line_stride, step, bytes_in);
    const U64 all_bits = reinterpret_cast<U64>(corner) | line_stride | length_bits;
    if (bytes_past_aligned<kChunkBytes>(all_bits) == 0)
      return write_aligned(corner, line_stride, bytes_in);
    write_middles(corner, line_stride, bytes_in);
    // Where lines hold whole sectors, a head and a tail make up just one.
    const U32 edge_bytes = length_bits % kSectorBytes == 0 ? kSectorBytes : 2 * kSectorBytes;
    PERMUTED_NO_UNROLL
    for (U32 first = 0; first < edge_bytes; first += kSectorBytes)
      write_edges(corner, line_stride, first, bytes_in);
  }

  template <class BytesIn>
  PERMUTED_INLINE void write_aligned(Byte* corner, I64 line_stride, BytesIn bytes_in) {
    for_each_cell<kLines, kLineChunks, kThreads>([&](Cell cell, U32) {
      const U32 byte = cell.column * kChunkBytes;
      store_global_if(byte < bytes_in(cell.row), corner + cell.row * line_stride + byte,
                      at<kChunkBytes>(cell.row, byte));
    });
  }

  // Deals kCells of each line out to the threads, and calls visit(line, cell, start, head). A
  // thread's lines lie whole sectors apart, so they all have the same head.
  //
  //   line      [head][ sector ][ sector ] .. [tail]
  //   address         ^ aligned
  template <U32 kCells, class Visit>
  static PERMUTED_INLINE void for_each_cell_of_lines(Byte* corner, I64 line_stride, Visit visit) {
    constexpr U32 kPeriod = smaller(larger(kThreads / kCells, kSectorBytes), kLines);
    for_each_item_rolled<kPeriod * kCells, kThreads>([&](U32 item) {
      const U32 first_line = item / kCells;
      Byte* start = corner + first_line * line_stride;
      const U32 head = bytes_until_aligned<kSectorBytes>(reinterpret_cast<U64>(start));
      PERMUTED_UNROLL
      for (U32 line = 0; line < kLines; line += kPeriod, start += kPeriod * line_stride)
        visit(first_line + line, item % kCells, start, head);
    });
  }

  static PERMUTED_INLINE U32 middle_of(U32 bytes, U32 head) {
    return (larger(bytes, head) - head) / kSectorBytes * kSectorBytes;
  }

  template <class BytesIn>
  PERMUTED_INLINE void write_middles(Byte* corner, I64 line_stride, BytesIn bytes_in) {
    for_each_cell_of_lines<kLineChunks>(
        corner, line_stride, [&](U32 line, U32 cell, Byte* start, U32 head) {
          const U32 byte = cell * kChunkBytes;
          const U32 low = byte + head / kChunkBytes * kChunkBytes;
          store_global_if(
              byte < middle_of(bytes_in(line), head), start + head + byte,
              realign<kUnitBytes>(at<kChunkBytes>(line, low),
                                  at<kChunkBytes>(line, low + kChunkBytes), head % kChunkBytes));
        });
  }

  // Of each line's head and tail together, a sector's worth from `first` on. Each write to a part
  // of a sector is dear, so one instruction writes all of a head or a tail.
  template <class BytesIn>
  PERMUTED_INLINE void write_edges(Byte* corner, I64 line_stride, U32 first, BytesIn bytes_in) {
    for_each_cell_of_lines<kSectorBytes / kUnitBytes>(
        corner, line_stride, [&](U32 line, U32 cell, Byte* start, U32 head) {
          U32 byte = first + cell * kUnitBytes;
          if (byte >= head) byte += middle_of(bytes_in(line), head);
          store_global_if(byte < bytes_in(line), start + byte, at<kUnitBytes>(line, byte));
        });
  }

  template <class BytesIn>
  PERMUTED_INLINE void write_units(Byte* corner, I64 line_stride, I64 step, BytesIn bytes_in) {
    constexpr U32 kUnits = kLineBytes / kUnitBytes;
    for_each_item_rolled<kLines * kUnits, kThreads>([&](U32 item) {
      const U32 line = item / kUnits;
      const U32 unit = item % kUnits;
      if (unit * kUnitBytes < bytes_in(line))
        store_global(corner + line * line_stride + unit * step,
                     at<kUnitBytes>(line, unit * kUnitBytes));
    });
  }

  // With two sectors more, which the last line's writers read but do not use.
  Chunk chunks[kLines * kLineChunks + ceil_div(kLines, kRun) + 2 * kSectorBytes / kChunkBytes];
};

// value_at(row, column) gives the elements of this thread's patch. All threads must call it.
template <class Plan, class Encoding, Access kAccess, class ValueAt>
PERMUTED_INLINE void write_tile(const TileView& view, const Inside& inside, ValueAt value_at) {
  constexpr bool kIsTurned = kAccess == Access::kTurned;
  constexpr U32 kBits = Encoding::kBits;
  // The patch in terms of the lines in memory.
  constexpr U32 kLines = kIsTurned ? kRun : Plan::kRows;
  constexpr U32 kLength = kIsTurned ? Plan::kRows : kRun;
  constexpr U32 kPiece = smaller(kLength, 8 * kChunkBytes / kBits);
  const auto piece_at = [&](U32 line, U32 place) {
    return Encoding::template encode<kPiece>(
        [&](U32 i) { return kIsTurned ? value_at(place + i, line) : value_at(line, place + i); });
  };

  if constexpr (kAccess == Access::kAligned) {
    const auto store_run = [&](U32 row, bool is_inside, Byte* address) {
      PERMUTED_UNROLL
      for (U32 place = 0; place < kRun; place += kPiece)
        store_global_if(is_inside, address + place * kBits / 8, piece_at(row, place));
    };
    for_each_run<Plan>(view, inside, first_column<Plan>() * kBits / 8, store_run);
  } else {
    __shared__ Staged<kIsTurned ? kTileColumns : kTileRows<Plan>,
                      (kIsTurned ? kTileRows<Plan> : kTileColumns) * kBits / 8, ceil_div(kBits, 8),
                      Plan::kThreads>
        staged;
    const U32 first_line = kIsTurned ? first_column<Plan>() : first_row<Plan>();
    const U32 first_place = kIsTurned ? first_row<Plan>() : first_column<Plan>();
    // A patch's lines lie between the same two spare chunks.
    const U32 first_byte = staged.start_of(first_line) + first_place * kBits / 8;
    PERMUTED_UNROLL
    for (U32 i = 0; i < kLines * kLength; i += kPiece) {
      const auto piece = piece_at(i / kLength, i % kLength);
      staged.template at<sizeof piece>(i / kLength, first_byte + i % kLength * kBits / 8) = piece;
    }
    barrier();
    const auto bytes_of_length = [](U32 length) { return ceil_div(length * kBits, 8); };
    const U32 lengths =
        kIsTurned ? bytes_of_length(inside.rows)
                  : bytes_of_length(inside.columns) | bytes_of_length(inside.last_columns);
    staged.write_out(view.corner, kIsTurned ? view.column_stride : view.row_stride,
                     kIsTurned ? view.row_stride : view.column_stride, lengths, [&](U32 line) {
                       if (!kIsTurned) return bytes_of_length(inside.columns_in(line));
                       return line < inside.columns ? bytes_of_length(inside.rows) : 0;
                     });
  }
}

}  // namespace permuted::device
