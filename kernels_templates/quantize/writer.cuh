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

// Those of a tile that are inside the tensor, in global memory.
struct Lines {
  Byte* corner;
  I64 stride;
  U32 count;
};

// kLines lines of kLineBytes in shared memory, on their way out. kUnitBytes is what a stride steps
// over: an element, or a byte with two. A line that is not aligned goes out in three parts:
//
//   line      [head][ grain ][ grain ] .. [tail]
//   address         ^ aligned
template <U32 kLines, U32 kLineBytes, U32 kUnitBytes, U32 kGrainBytes, U32 kThreads>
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
  PERMUTED_INLINE void write_out(const Lines& lines, I64 step, U32 length_bits, BytesIn bytes_in) {
    if (step != kUnitBytes) return write_units(lines, step, bytes_in);
    const U64 all_bits = reinterpret_cast<U64>(lines.corner) | lines.stride | length_bits;
    if (bytes_past_aligned<kChunkBytes>(all_bits) == 0) return write_aligned(lines, bytes_in);
    write_middles(lines, bytes_in);
    write_edges(lines, 0, bytes_in);
    // Where lines hold whole grains, a head and a tail make up just one.
    if (length_bits % kGrainBytes != 0) write_edges(lines, kGrainBytes, bytes_in);
  }

  template <class BytesIn>
  PERMUTED_INLINE void write_aligned(const Lines& lines, BytesIn bytes_in) {
    for_each_cell<kLines, kLineChunks, kThreads>([&](Cell cell, U32) {
      const U32 byte = cell.column * kChunkBytes;
      store_global_if(cell.row < lines.count && byte < bytes_in(cell.row),
                      lines.corner + cell.row * lines.stride + byte,
                      at<kChunkBytes>(cell.row, byte));
    });
  }

  // Deals kCells of each line out to the threads, and calls visit(line, cell, start, head). A
  // thread's lines lie whole grains apart, so they all have the same head.
  template <U32 kCells, class Visit>
  static PERMUTED_INLINE void for_each_cell_of_lines(const Lines& lines, Visit visit) {
    constexpr U32 kPeriod = smaller(larger(kThreads / kCells, kGrainBytes), kLines);
    for_each_item_rolled<kPeriod * kCells, kThreads>([&](U32 item) {
      const U32 first_line = item / kCells;
      Byte* start = lines.corner + first_line * lines.stride;
      const U32 head = bytes_until_aligned<kGrainBytes>(reinterpret_cast<U64>(start));
      PERMUTED_UNROLL
      for (U32 line = 0; line < kLines; line += kPeriod, start += kPeriod * lines.stride)
        visit(first_line + line, item % kCells, start, head);
    });
  }

  static PERMUTED_INLINE U32 middle_of(U32 bytes, U32 head) {
    return (larger(bytes, head) - head) / kGrainBytes * kGrainBytes;
  }

  template <class BytesIn>
  PERMUTED_INLINE void write_middles(const Lines& lines, BytesIn bytes_in) {
    for_each_cell_of_lines<kLineChunks>(lines, [&](U32 line, U32 cell, Byte* start, U32 head) {
      const U32 byte = cell * kChunkBytes;
      const U32 low = byte + head / kChunkBytes * kChunkBytes;
      store_global_if(
          line < lines.count && byte < middle_of(bytes_in(line), head), start + head + byte,
          realign<kUnitBytes>(at<kChunkBytes>(line, low), at<kChunkBytes>(line, low + kChunkBytes),
                              head % kChunkBytes));
    });
  }

  // Of each line's head and tail together, a grain's worth from `first` on.
  template <class BytesIn>
  PERMUTED_INLINE void write_edges(const Lines& lines, U32 first, BytesIn bytes_in) {
    constexpr U32 kUnits = kGrainBytes / kUnitBytes;
    for_each_cell_of_lines<kUnits>(lines, [&](U32 line, U32 cell, Byte* start, U32 head) {
      U32 byte = first + cell * kUnitBytes;
      if (byte >= head) byte += middle_of(bytes_in(line), head);
      store_global_if(line < lines.count && byte < bytes_in(line), start + byte,
                      at<kUnitBytes>(line, byte));
    });
  }

  template <class BytesIn>
  PERMUTED_INLINE void write_units(const Lines& lines, I64 step, BytesIn bytes_in) {
    constexpr U32 kUnits = kLineBytes / kUnitBytes;
    for_each_item_rolled<kLines * kUnits, kThreads>([&](U32 item) {
      const U32 line = item / kUnits;
      const U32 unit = item % kUnits;
      if (line < lines.count && unit * kUnitBytes < bytes_in(line))
        store_global(lines.corner + line * lines.stride + unit * step,
                     at<kUnitBytes>(line, unit * kUnitBytes));
    });
  }

  // With two grains more, which the last line's writers read but do not use.
  Chunk chunks[kLines * kLineChunks + ceil_div(kLines, kRun) + 2 * kGrainBytes / kChunkBytes];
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
    // Each write to a part of a sector is dear where its other part comes much later, as in
    // columns. So there, one instruction writes all of that part.
    constexpr U32 kGrainBytes = kIsTurned ? kSectorBytes : kChunkBytes;
    __shared__ Staged<kIsTurned ? kTileColumns : kTileRows<Plan>,
                      (kIsTurned ? kTileRows<Plan> : kTileColumns) * kBits / 8, ceil_div(kBits, 8),
                      kGrainBytes, Plan::kThreads>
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
    if constexpr (kIsTurned) {
      const U32 bytes = bytes_of_length(inside.rows);
      staged.write_out({view.corner, view.column_stride, inside.columns}, view.row_stride, bytes,
                       [&](U32) { return bytes; });
    } else {
      const U32 bytes = bytes_of_length(inside.columns);
      const U32 last_bytes = bytes_of_length(inside.last_columns);
      staged.write_out({view.corner, view.row_stride, inside.rows}, view.column_stride,
                       bytes | last_bytes,
                       [&](U32 line) { return line + 1 == inside.rows ? last_bytes : bytes; });
    }
  }
}

}  // namespace permuted::device
