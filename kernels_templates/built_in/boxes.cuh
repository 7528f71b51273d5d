// The argument of the built-in kernels: a tensor cut into equal boxes. The host builds this file
// too.
#pragma once

namespace permuted::boxes {

constexpr unsigned kThreads = 256;
constexpr unsigned kBlocksPerSm = 3;
constexpr unsigned kMaxBoxRank = 12;
constexpr unsigned kMaxGridRank = 28;
// A box holds all of an axis or one index of it, except along this many axes, which it cuts.
constexpr unsigned kCuts = 2;

// How many elements of a box each thread moves.
constexpr unsigned rounds_for(unsigned element_bytes) {
  return element_bytes <= 4 ? 16 : 64 / element_bytes;
}

// In shared memory an element takes whole words, so that no two share a bank's word.
constexpr unsigned cell_bytes_for(unsigned element_bytes) {
  return element_bytes < 4 ? 4 : element_bytes;
}

// The cell of an element, by its position in the destination's order. A spare cell after each row
// of banks, and another after each 32 rows, keeps strides that are powers of two from meeting in a
// bank.
constexpr unsigned cell_of(unsigned position, unsigned element_bytes) {
  const unsigned rows = position / (128 / cell_bytes_for(element_bytes));
  return position + rows + rows / 32;
}

// core/launch/fast_divisor.hpp makes the magic number and the shift.
struct Extent {
  unsigned count;
  unsigned magic;
  unsigned shift;
};

struct BoxAxis {
  Extent extent;
  unsigned stride;              // In bytes, on this side. A negative one wraps.
  unsigned position_stride;     // In the destination's order of the box's elements.
  unsigned last_counts[kCuts];  // The indices that lie inside the tensor, in the last box along
                                // each cut.
};

// A box's axes, in the order in which one side walks them.
struct Walk {
  unsigned rank;
  unsigned
      start;  // The offset of the first element from the lowest, so that no offset is negative.
  BoxAxis axes[kMaxBoxRank];
};

struct GridAxis {
  Extent extent;
  long long source_stride;  // From one box to the next.
  long long destination_stride;
};

struct Geometry {
  long long source_origin;  // Of the first box's lowest element.
  long long destination_origin;
  unsigned box_elements;
  unsigned box_count;
  unsigned grid_rank;
  Walk reads;
  Walk writes;
  GridAxis grid[kMaxGridRank];  // The cut axes come first, and have one box if they are missing.
};

}  // namespace permuted::boxes
