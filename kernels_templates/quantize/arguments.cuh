// The argument of the kernels that quantise and dequantise. The host builds this file too.
//
// A block is the elements that share a scale. It lies along a line: a row for the `across` output,
// and a column for the `down` one.
#pragma once

#include "built_in/boxes.cuh"

namespace permuted::quantizing {

constexpr unsigned kTileColumns = 128;
constexpr unsigned kRun = 8;  // The neighbours in a row that one thread holds.
constexpr unsigned kLanesPerRow = kTileColumns / kRun;
constexpr unsigned kMaxBatchAxes = 4;

// How far the elements that share a scale reach.
enum class Reach { kBlock, kSquare, kLine, kTensor };

// How a matrix lies in memory.
enum class Access {
  kNone,     // The kernel does not have it.
  kAligned,  // Each run of a row is contiguous and aligned, and none is cut by the row's end.
  kAny,      // Any strides and extents. It is fast if rows are contiguous.
  kTurned,   // Likewise, but fast if columns are contiguous.
};

// All strides are in bytes.
struct Batched {
  unsigned char* pointer;
  long long batch_strides[kMaxBatchAxes];
};

// Where a byte holds two codes, the stride along their line is that of one byte.
struct Matrix {
  Batched start;
  long long row_stride;
  long long column_stride;
};

// One formula gives every layout, since each is linear in these digits:
//
//   line    [ / 128 | / 32 % 4 | % 32 ]        block    [ / 4 | % 4 ]
struct Scales {
  Batched start;
  long long line_strides[3];  // Lowest digit first.
  long long block_strides[2];
  long long lines;
  long long blocks;
  long long padded_lines;  // Padding is written as zeros.
  long long padded_blocks;
  long long line_shift;  // 7 where the 128 lines of a square have one entry together, and else 0.

  [[nodiscard]] PERMUTED_INLINE constexpr long long offset_of(long long line,
                                                              long long block) const {
    return (line & 31) * line_strides[0] + (line >> 5 & 3) * line_strides[1] +
           (line >> 7) * line_strides[2] + (block & 3) * block_strides[0] +
           (block >> 2) * block_strides[1];
  }
};

struct Output {
  Matrix codes;
  Scales scales;
};

// The digits of a block's index, fastest first.
struct Grid {
  boxes::Extent across;
  boxes::Extent down;
  unsigned batch_rank;
  boxes::Extent batch[kMaxBatchAxes];
};

struct Arguments {
  Matrix values;
  const unsigned char* values_begin;  // Nothing outside this span is read.
  const unsigned char* values_end;
  long long rows;
  long long columns;
  Output across;
  Output down;
  unsigned* tensor_scale;  // Both hold the bits of a float.
  unsigned* maximum;
  const float* given;  // A scale or a maximum. If this is null, it is given_value.
  float given_value;
  Grid grid;
};

// The daemon sends these bytes to its clients, so none may be padding.
static_assert(sizeof(Arguments) == 544, "another layout needs a new kConfigVersion");

}  // namespace permuted::quantizing
