// The run-time values of a kernel's stages, as one argument. The host builds this file too.
#pragma once

#include "stages/operands.cuh"

namespace permuted {

// The page axis is not among a problem's own axes: each block works on one page of one tensor.
struct PageAxis {
  long long count = 1;                       // The pages that are moved.
  long long extents[kSides] = {1, 1};        // The pages that each side has.
  long long strides[kStridedOperands] = {};  // In bytes, by operand.
};

struct StageValues {
  double numbers[kFactors] = {};  // For the factors that are not tensors.
  unsigned fill[4] = {};          // The padding value, repeated to fill 16 bytes.
  long long limits[kTracks - kSides] = {};
  long long tiles_per_page = 0;
  PageAxis pages;

  constexpr double& number_of(int factor) { return numbers[factor - kSides]; }
  [[nodiscard]] constexpr double number_of(int factor) const { return numbers[factor - kSides]; }

  // Where a factor's memory ends, or a guard's padding starts.
  constexpr long long& limit_of(int track) { return limits[track - kSides]; }
  [[nodiscard]] constexpr long long limit_of(int track) const { return limits[track - kSides]; }
};

// Released clients fill this argument in themselves.
static_assert(sizeof(StageValues) == 144, "another layout needs a new kRecipeVersion");

// A further argument, only of the kernels that need one of these. Released clients have no such
// problems, so their kernels' arguments stay as they were.
struct FurtherValues {
  double scale_imaginary = 0;
  double beta = 0;
  double beta_imaginary = 0;

  // The destination's page indices choose slots, and PageAxis describes those of one page.
  long long page_stride = 0;  // In bytes.
  long long slots_per_page = 1;
  unsigned slots_magic = 0;  // core/bind/fast_divisor.hpp makes these two.
  unsigned slots_shift = 0;

  // With few blocks: the most that are launched, and the tiles that they share.
  unsigned max_blocks = 0;
  unsigned tiles = 0;
};

static_assert(sizeof(FurtherValues) == 56, "another layout needs a new kRecipeVersion");

}  // namespace permuted
