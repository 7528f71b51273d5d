// A transpose of 4-bit elements whose rows start at any byte. A tile is a window on each side, and
// a thread takes a square of 8 x 8 nibbles:
//
//        the source's window                         the destination's window
//       +----+----+----+----+                       +----+----+----+
//       |    |####|    |    |  8 source rows        |    |    |    |
//       +----+----+----+----+                       +----+----+----+
//       |    |    |    |    |               -->     |####|    |    |  8 destination rows
//       +----+----+----+----+                       +----+----+----+
//
// It cuts a word of each source row out of two aligned ones, and transposes the square in its
// registers. Shared memory then holds whole rows of the destination, which go out in aligned words.
// The few bytes at each end of a row go one by one.
#pragma once

#include "common/cells.cuh"
#include "common/constants.cuh"
#include "common/swaps.cuh"

namespace permuted::device {

// Offsets count nibbles. Every row starts on a whole byte, and holds whole bytes.
struct NibblesConstants : WindowConstants {
  static const U32 kPitch;  // From one row to the next in shared memory, in bytes.
};

template <class Plan>
class NibbleTranspose {
  using Index = typename Plan::Index;
  using SourceWindow = typename Plan::SourceWindow;
  using DestinationWindow = typename Plan::DestinationWindow;
  using Transpose = Swaps<Swap<2, 5>, Swap<3, 6>, Swap<4, 7>>;

  static constexpr U32 kThreads = Plan::kThreads;
  static constexpr U32 kWordBytes = 4;
  static constexpr U32 kSide = 2 * kWordBytes;  // Of a square: the nibbles of a word.
  static constexpr U32 kSourceWords = SourceWindow::kSize / kSide;
  static constexpr U32 kDestinationWords = DestinationWindow::kSize / kSide;
  static constexpr U32 kDestinationRows = SourceWindow::kSize;

  static_assert(kHasSoundConstants<Plan> && Plan::kHasNibbles);
  static_assert(SourceWindow::kSize % kSide == 0 && DestinationWindow::kSize % kSide == 0);
  static_assert(Plan::kPitch % kWordBytes == 0 && Plan::kPitch > kDestinationWords * kWordBytes,
                "realigning reads one word past a row");

 public:
  PERMUTED_INLINE explicit NibbleTranspose(const Tensors<Plan>& tensors)
      : tensors_(tensors),
        corner_(Plan::Grid::corner(tensors.geometry, tensors.tile)),
        source_count_(SourceWindow::inside(tensors.geometry, corner_.source_start)),
        destination_count_(DestinationWindow::inside(tensors.geometry, corner_.destination_start)) {
  }

  PERMUTED_INLINE void run() const {
    for_each_cell<kDestinationWords, kSourceWords, kThreads>(
        [&](Cell square, U32) { transpose_square(square); });
    barrier();
    for_each_cell<kDestinationRows, kDestinationWords, kThreads>(
        [&](Cell cell, U32) { store_word(cell); });
    for_each_cell_rolled<kDestinationRows, 2 * kWordBytes, kThreads>(
        [&](Cell cell) { store_edge_byte(cell); });
  }

 private:
  struct Row {
    Byte* address;
    U32 bytes;  // Zero for a row outside the tensor.
    U32 lead;   // Its bytes before the first aligned word.
  };

  PERMUTED_INLINE Index source_row(U32 row) const {
    return corner_.offsets.source() + corner_.source_start +
           DestinationWindow::at(tensors_.geometry, corner_.destination_start + row).source();
  }

  PERMUTED_INLINE Row destination_row(U32 row) const {
    Byte* address = tensors_.destination_at(
        corner_.offsets.destination() + corner_.destination_start +
        SourceWindow::at(tensors_.geometry, corner_.source_start + row).destination());
    const U32 bytes = row < source_count_ ? destination_count_ / 2 : 0;
    const U32 lead = bytes_until_aligned<kWordBytes>(reinterpret_cast<U64>(address));
    return {address, bytes, smaller(lead, bytes)};
  }

  // Neighbouring threads write rows that are kSide apart. In shared memory those are neighbours, so
  // that an odd pitch spreads them over the banks.
  static PERMUTED_INLINE U32 shared_row(U32 row) {
    return (row % kSide * kSourceWords + row / kSide) * Plan::kPitch;
  }

  PERMUTED_INLINE U32 shift_at(Index offset) const {
    return bytes_past_aligned<kWordBytes>(reinterpret_cast<U64>(tensors_.source_at(offset)));
  }

  PERMUTED_INLINE U32 load_word(Index offset) const {
    const U32 shift = shift_at(offset);
    const Byte* aligned = tensors_.source_at(offset) - shift;
    return hardware::funnel_shift_right(load_global<kWordBytes>(aligned).word[0],
                                        load_global<kWordBytes>(aligned + kWordBytes).word[0],
                                        shift * 8);
  }

  // For a square at an end of the source. A word's first byte stands in for any beyond that end.
  PERMUTED_INLINE void load_by_bytes(const Index (&offsets)[kSide], U32 (&words)[kSide]) const {
    PERMUTED_NO_UNROLL
    for (U32 byte = 0; byte < kWordBytes; ++byte) {
      PERMUTED_UNROLL
      for (U32 i = 0; i < kSide; ++i) {
        const Index wanted = offsets[i] + 2 * byte;
        const Byte* address =
            tensors_.source_at(tensors_.can_read(wanted, 1) ? wanted : offsets[i]);
        words[i] |= U32{load_global<1>(address).word[0]} << byte * 8;
      }
    }
  }

  // A square that reaches past the tensor repeats its last row. What it makes of that is not
  // stored.
  PERMUTED_INLINE void transpose_square(Cell square) const {
    const U32 first_row = square.row * kSide;
    const U32 first_column = square.column * kSide;
    if (first_row >= destination_count_ || first_column >= source_count_) return;
    Index offsets[kSide];
    bool is_clipped = false;
    PERMUTED_UNROLL
    for (U32 i = 0; i < kSide; ++i) {
      offsets[i] = source_row(smaller(first_row + i, destination_count_ - 1)) + first_column;
      is_clipped |= !tensors_.can_read(offsets[i] - 2 * shift_at(offsets[i]), 2 * kWordBytes);
    }
    // With one branch for the whole square, all of its loads are in flight together.
    U32 words[kSide] = {};
    if (is_clipped) {
      load_by_bytes(offsets, words);
    } else {
      PERMUTED_UNROLL
      for (U32 i = 0; i < kSide; ++i) words[i] = load_word(offsets[i]);
    }
    Transpose::apply(words);
    PERMUTED_UNROLL
    for (U32 i = 0; i < kSide; ++i) {
      shared::store(shared_row(first_column + i) + square.row * kWordBytes,
                    Bits<kWordBytes>{{words[i]}});
    }
  }

  PERMUTED_INLINE void store_word(Cell cell) const {
    const Row row = destination_row(cell.row);
    const U32 place = shared_row(cell.row) + cell.column * kWordBytes;
    const U32 word = hardware::funnel_shift_right(
        shared::load<kWordBytes>(place).word[0],
        shared::load<kWordBytes>(place, kWordBytes).word[0], row.lead * 8);
    const U32 byte = row.lead + cell.column * kWordBytes;
    store_global_if(byte + kWordBytes <= row.bytes, row.address + byte, Bits<kWordBytes>{{word}});
  }

  // The first columns are for the bytes before a row's whole words, and the rest for those after.
  PERMUTED_INLINE void store_edge_byte(Cell cell) const {
    const Row row = destination_row(cell.row);
    const U32 tail = row.bytes - (row.bytes - row.lead) % kWordBytes;
    const bool is_lead = cell.column < kWordBytes;
    const U32 byte = is_lead ? cell.column : tail + cell.column - kWordBytes;
    if (byte < (is_lead ? row.lead : row.bytes))
      store_global(row.address + byte, shared::load<1>(shared_row(cell.row) + byte));
  }

  const Tensors<Plan>& tensors_;
  const Corner<OffsetsOf<Plan>> corner_;
  const U32 source_count_;  // How much of each window lies inside the tensor.
  const U32 destination_count_;
};

template <class Plan>
PERMUTED_INLINE void run_nibbles(const Tensors<Plan>& tensors) {
  NibbleTranspose<Plan>(tensors).run();
}

}  // namespace permuted::device
