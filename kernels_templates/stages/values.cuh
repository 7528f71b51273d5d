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

}  // namespace permuted
