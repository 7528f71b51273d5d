// Plans the tiled kernel's use of shared memory: where rows lie, and which thread reads what.
#pragma once

#include <vector>

#include "jit/planner/tile_rows.hpp"

namespace permuted::strategies::tiled {

// One chunk of padding follows every `rows_per_pad` rows, and every `bytes_per_pad` within a row.
struct Padding {
  Int pitch = 0;
  Int rows_per_pad = 0;
  Int bytes_per_pad = 0;  // Zero for none.
};

// What a block keeps in shared memory to find the elements of misaligned source rows.
enum class Table {
  kNone,    // The rows are aligned, or their shifts follow a pattern that the compiler sees.
  kShifts,  // The shift of each source row.
  kPlaces,  // The offset in shared memory of each position in a segment.
};

// The fields mirror the constants that kernels_templates/strategies/tiled.cuh reads.
struct Gather {
  Int segment_elements = 0;
  Modes source_row_of_position;
  Modes byte_of_position;
  Int bundle_segments = 1;
  Modes byte_of_bundle;
  Int threads_along = 0;
  Int threads_across = 0;
  Padding padding;

  Table table = Table::kNone;
  Int table_offset = 0;
  Int store_offset = 0;  // Zero if the store buffer reuses the memory of the fetched rows.
  Int shared_bytes = 0;

  double conflict_ways = 1;  // The mean passes that one read of a warp takes.
  double busy_share = 1;     // The fraction of the threads' turns that have a vector to gather.
  double vectors_per_item = 1;
  Int vectors_per_thread = 1;
};

// The chunks that each thread fetches.
Int fetches_per_thread(const Choice& choice, const TileRows& rows);

// A quick estimate of what plan_gather() usually achieves.
Gather guess_gather(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows);

// Tries paddings and thread arrangements, and keeps the one with the fewest simulated conflicts.
Gather plan_gather(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows);

}  // namespace permuted::strategies::tiled
