// A tile seen as rows: the stretches of it that are contiguous in the source or in the destination.
#pragma once

#include "jit/planner/choice.hpp"

namespace permuted {

struct TileRows {
  Int tile_bytes = 0;

  // A unit is the part of a row that its whole axes span. A row has one unit for each step of
  // its window.
  Int source_unit_bytes = 0;
  Int destination_unit_bytes = 0;
  Int source_row_bytes = 0;
  Int destination_row_bytes = 0;
  Int source_rows = 0;
  Int destination_rows = 0;

  // Powers of two that divide the addresses where rows start and end, as far as the Class knows.
  Int source_alignment = 0;
  Int destination_alignment = 0;

  Int vector_bytes = kChunkBytes;  // What a thread stores at once.
  bool has_source_gaps = false;    // Source rows run on past the contiguous axes.
  bool realigns_source = false;
  bool clips_source = false;  // A chunk may reach past an end of the source.
  bool realigns_destination = false;
  Int fetch_chunks = 0;  // Aligned chunks that cover any source row.
  Int store_chunks = 0;  // The same for a block's share of a destination row, in whole sectors.

  [[nodiscard]] Int fetched_bytes() const { return source_rows * fetch_chunks * kChunkBytes; }

  // Misaligned destination rows wait in a store buffer. Its pitch is an odd number of chunks, so
  // that a column of them has no bank conflict.
  [[nodiscard]] Int store_pitch() const {
    return (ceil_div(destination_row_bytes, kChunkBytes) | 1) * kChunkBytes;
  }
  [[nodiscard]] Int store_buffer_bytes() const {
    // Realigning reads one chunk past the last that it needs.
    return realigns_destination ? destination_rows * store_pitch() + kChunkBytes : 0;
  }
};

// The fewest units that make whole chunks.
constexpr Int units_in_whole_chunks(Int unit_bytes) {
  return kChunkBytes / power_of_two_in(unit_bytes, kChunkBytes);
}

// A power of two that divides the addresses where one side's rows start and end.
Int row_alignment(const ProblemClass& problem_class, const PerAxis<int>& whole,
                  const Window& window, Int unit_bytes, Int pointer_alignment,
                  Int AxisClass::*stride_multiple);

// For a tile of whole axes and windows.
TileRows rows_of(const ProblemClass& problem_class, const Choice& choice,
                 std::optional<Int> unit_bytes_with_gaps = {});

// The whole axes of one side that the other lacks. They number the other side's rows.
PerAxis<int> only_in(const TileSide& side, const TileSide& other);

}  // namespace permuted
