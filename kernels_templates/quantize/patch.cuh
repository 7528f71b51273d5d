// Reading a thread's patch, and finding the largest magnitudes in it and in its neighbours.
#pragma once

#include <permuted/device/lanes.cuh>

#include "quantize/tile.cuh"

namespace permuted::device {

// Elements outside the tensor are zeros.
template <class Plan>
class Patch {
  static constexpr U32 kBytes = numbers::bytes_of(Plan::kFormat);
  static constexpr U32 kChunkElements = kChunkBytes / kBytes;

 public:
  static constexpr U32 kChunks = kRun / kChunkElements;  // Of a run.
  static constexpr U32 kWords = 4 * kChunks;

  PERMUTED_INLINE Patch(const Arguments& arguments, const TileView& view, const Inside& inside) {
    if constexpr (Plan::kValues == Access::kAligned) {
      load(view, inside, kBytes,
           [](const Byte* address, U32 count) { return load_chunk_or_zeros(count > 0, address); });
    } else if (has_room_around(arguments, view, inside)) {
      load(view, inside, kBytes, load_unaligned);
    } else {
      load(view, inside, view.column_stride, [&](const Byte* address, U32 count) {
        return pack<kBytes, kChunkElements>([&](U32 i) {
          return i < count ? load_global<kBytes>(address + i * view.column_stride) : Bits<kBytes>{};
        });
      });
    }
  }

  PERMUTED_INLINE float at(U32 row, U32 column) const {
    const Chunk& chunk = chunks_[row][column / kChunkElements];
    return numbers::decode<hardware::Math, Plan::kFormat, float>(
        element_of<kBytes>(chunk, column % kChunkElements).word[0]);
  }

  // The same elements, to be decoded anew. The compiler would else keep all of them as floats.
  [[nodiscard]] PERMUTED_INLINE Patch afresh() const {
    Patch patch = *this;
    PERMUTED_UNROLL
    for (U32 i = 0; i < Plan::kRows * kWords; ++i) {
      U32& word = patch.chunks_[i / kWords][i % kWords / 4].word[i % 4];
      word = hardware::opaque(word);
    }
    return patch;
  }

  // A size is a number's bits without the sign. Sizes of 16 bits are compared two at a time.
  static PERMUTED_INLINE U32 larger_sizes(U32 a, U32 b) {
    return kBytes == 2 ? hardware::larger_halves(a, b) : larger(a, b);
  }

  PERMUTED_INLINE U32 largest_in_row(U32 row) const {
    U32 sizes = sizes_at(row, 0);
    PERMUTED_UNROLL
    for (U32 word = 1; word < kWords; ++word) sizes = larger_sizes(sizes, sizes_at(row, word));
    return kBytes == 2 ? larger(sizes & 0xFFFF, sizes >> 16) : sizes;
  }

  // For the one or two columns of this word.
  PERMUTED_INLINE U32 largest_in_columns(U32 word) const {
    U32 sizes = sizes_at(0, word);
    PERMUTED_UNROLL
    for (U32 row = 1; row < Plan::kRows; ++row) sizes = larger_sizes(sizes, sizes_at(row, word));
    return sizes;
  }

  PERMUTED_INLINE U32 largest() const {
    U32 sizes = largest_in_columns(0);
    PERMUTED_UNROLL
    for (U32 word = 1; word < kWords; ++word) sizes = larger_sizes(sizes, largest_in_columns(word));
    return kBytes == 2 ? larger(sizes & 0xFFFF, sizes >> 16) : sizes;
  }

 private:
  PERMUTED_INLINE U32 sizes_at(U32 row, U32 word) const {
    return chunks_[row][word / 4].word[word % 4] & (kBytes == 2 ? 0x7FFF7FFF : 0x7FFFFFFF);
  }

  // load_chunk takes an address, and how many elements of the row are left from there. In
  // aligned rows it only matters whether any are.
  template <class LoadChunk>
  PERMUTED_INLINE void load(const TileView& view, const Inside& inside, I64 step,
                            LoadChunk load_chunk) {
    const auto load_run = [&](U32 row, bool is_inside, const Byte* address) {
      PERMUTED_UNROLL
      for (U32 i = 0; i < kChunks; ++i) {
        const U32 column = first_column<Plan>() + i * kChunkElements;
        const U32 left = Plan::kValues == Access::kAligned
                             ? U32{is_inside}
                             : larger(inside.columns_in(first_row<Plan>() + row), column) - column;
        chunks_[row][i] = load_chunk(address + i * kChunkElements * step, left);
      }
    };
    for_each_run<Plan>(view, inside, first_column<Plan>() * step, load_run);
  }

  // Whether rows are contiguous, and the aligned chunks around them are all within the span.
  static PERMUTED_INLINE bool has_room_around(const Arguments& arguments, const TileView& view,
                                              const Inside& inside) {
    const I64 to_last_row = (I64{inside.rows} - 1) * view.row_stride;
    const I64 before = view.corner - arguments.values_begin + smaller<I64>(to_last_row, 0);
    const I64 after = arguments.values_end - view.corner - larger<I64>(to_last_row, 0);
    return view.column_stride == kBytes && before >= kChunkBytes &&
           after >= inside.columns * kBytes + 2 * kChunkBytes;
  }

  static PERMUTED_INLINE Chunk load_unaligned(const Byte* address, U32 count) {
    const U32 shift = bytes_past_aligned<kChunkBytes>(reinterpret_cast<U64>(address));
    const Chunk low = load_chunk_or_zeros(count > 0, address - shift);
    const Chunk high = load_chunk_or_zeros(count > 0, address - shift + kChunkBytes);
    return splice(realign<kBytes>(low, high, shift), Chunk{}, count * kBytes);
  }

  Chunk chunks_[Plan::kRows][kChunks];
};

// The largest size in each row, over groups of kLanes neighbouring threads. At each step a lane
// hands half of its rows to a partner, so that each ends with rows of its own to work out.
template <class Plan, U32 kLanes>
class RowMaxima {
 public:
  static constexpr U32 kOwnRows = larger(Plan::kRows / kLanes, 1U);

  PERMUTED_INLINE explicit RowMaxima(const Patch<Plan>& patch) {
    PERMUTED_UNROLL
    for (U32 row = 0; row < Plan::kRows; ++row) sizes_[row] = patch.largest_in_row(row);
    exchange<1, Plan::kRows>();
  }

  PERMUTED_INLINE U32 size(U32 own) const { return sizes_[own]; }
  static PERMUTED_INLINE U32 row_of(U32 own) { return (own * kLanes + place()) % Plan::kRows; }
  // With more lanes than rows, several lanes end with the same row.
  static PERMUTED_INLINE bool is_first_with_row() { return place() < Plan::kRows; }

  // What the owner of a row has worked out for it.
  static PERMUTED_INLINE float from_owner(const float (&results)[kOwnRows], U32 row) {
    if constexpr (Plan::kRows == 1) return results[0];
    return hardware::shuffle(results[row / kLanes], lane() - place() + row % kLanes);
  }

 private:
  static PERMUTED_INLINE U32 lane() { return thread_of<Plan>() % kWaveSize; }
  static PERMUTED_INLINE U32 place() { return lane() % kLanes; }

  template <U32 kDistance, U32 kHeld>
  PERMUTED_INLINE void exchange() {
    if constexpr (kDistance < kLanes) {
      const bool keeps_odd = (lane() & kDistance) != 0;
      PERMUTED_UNROLL
      for (U32 i = 0; i < ceil_div(kHeld, 2); ++i) {
        const U32 even = sizes_[2 * i];
        const U32 odd = kHeld > 1 ? sizes_[2 * i + 1] : even;
        const U32 received = hardware::shuffle(keeps_odd ? even : odd, lane() ^ kDistance);
        sizes_[i] = larger(keeps_odd ? odd : even, received);
      }
      exchange<2 * kDistance, ceil_div(kHeld, 2)>();
    }
  }

  U32 sizes_[Plan::kRows];
};

// Calls visit(column, block, size) for each stretch of kLength rows in each column of the tile.
template <class Plan, U32 kLength, class Visit>
PERMUTED_INLINE void for_each_column_maximum(const Patch<Plan>& patch, Visit visit) {
  constexpr U32 kWarps = Plan::kThreads / kWaveSize;
  constexpr U32 kWarpsPerBlock = kLength / (2 * Plan::kRows);
  constexpr U32 kChunks = Patch<Plan>::kChunks;
  static_assert(kWarpsPerBlock >= 1, "a warp's rows lie within one block");
  __shared__ Chunk by_warp[kWarps][kLanesPerRow * kChunks];

  const U32 lane = thread_of<Plan>() % kWaveSize;
  PERMUTED_UNROLL
  for (U32 i = 0; i < kChunks; ++i) {
    const Chunk sizes = pack<4, 4>([&](U32 word) {
      const U32 own = patch.largest_in_columns(4 * i + word);
      return Bits<4>{{Patch<Plan>::larger_sizes(own, hardware::shuffle(own, lane ^ kLanesPerRow))}};
    });
    if (lane < kLanesPerRow) by_warp[thread_of<Plan>() / kWaveSize][lane * kChunks + i] = sizes;
  }
  barrier();
  constexpr U32 kBlocks = kWarps / kWarpsPerBlock;
  // A column's scales are neighbours in memory as a rule, so neighbouring threads take them.
  for_each_item<kBlocks * kTileColumns, Plan::kThreads>([&](U32 item, U32) {
    const U32 block = item % kBlocks;
    const U32 column = item / kBlocks;
    U32 size = 0;
    PERMUTED_UNROLL
    for (U32 i = 0; i < kWarpsPerBlock; ++i) {
      const auto* sizes = reinterpret_cast<const Bits<numbers::bytes_of(Plan::kFormat)>*>(
          by_warp[block * kWarpsPerBlock + i]);
      size = larger<U32>(size, sizes[column].word[0]);
    }
    visit(column, block, size);
  });
}

// The largest size in this thread's group of kGroupThreads. A kernel may call it only once.
template <class Plan, U32 kGroupThreads = Plan::kThreads>
PERMUTED_INLINE U32 largest_in_block(U32 size) {
  constexpr U32 kWarps = kGroupThreads / kWaveSize;
  __shared__ U32 by_warp[Plan::kThreads / kWaveSize];
  const U32 lane = thread_of<Plan>() % kWaveSize;
  PERMUTED_UNROLL
  for (U32 distance = 1; distance < kWaveSize; distance *= 2)
    size = larger(size, hardware::shuffle(size, lane ^ distance));
  if (lane == 0) by_warp[thread_of<Plan>() / kWaveSize] = size;
  barrier();
  const U32* group = by_warp + thread_of<Plan>() / kGroupThreads * kWarps;
  PERMUTED_UNROLL
  for (U32 warp = 0; warp < kWarps; ++warp) size = larger(size, group[warp]);
  return size;
}

}  // namespace permuted::device
