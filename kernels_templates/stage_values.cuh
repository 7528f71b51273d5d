// The run-time values of a kernel's stages, as one argument. The host builds this file too.
#pragma once

namespace permuted {

// Beside its two offsets, an element has up to six more sums over its indices. Each is in use only
// while it is below its limit. The first two are byte offsets into the scale and the bias. The rest
// are guards: past a limit, an element is padding.
constexpr int kScaleLane = 0;
constexpr int kBiasLane = 1;
constexpr int kFirstGuardLane = 2;
constexpr int kLanes = 6;

// The page axis is not among a problem's own: each block is for one page of one tensor.
struct PageAxis {
  long long count = 1;
  long long source_extent = 1;  // What an index must be below.
  long long destination_extent = 1;
  long long source_stride = 0;  // In bytes.
  long long destination_stride = 0;
  long long scale_stride = 0;
  long long bias_stride = 0;
};

struct StageValues {
  double scale = 1;
  double bias = -0.0;     // Adding this changes nothing, not even the sign of a zero.
  unsigned fill[4] = {};  // Repeated, for elements that were widened.
  long long limits[kLanes] = {};
  long long tiles_per_page = 0;
  PageAxis pages;
};

}  // namespace permuted
