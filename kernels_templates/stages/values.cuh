// The run-time values of a kernel's stages, as one argument. The host builds this file too.
#pragma once

#include "stages/operands.cuh"

namespace permuted {

constexpr int kMaxNumbers = 16;

// The page axis is not among a problem's own axes: each block works on one page of one tensor.
struct PageAxis {
  long long count = 1;                       // The pages that are moved.
  long long extents[kSides] = {1, 1};        // The pages that each side has.
  long long strides[kStridedOperands] = {};  // In bytes, by operand.
};

// Where the destination's indices choose slots, the PageAxis describes the slots of one page.
struct Slots {
  long long page_stride = 0;  // In bytes.
  unsigned per_page = 1;
  unsigned magic = 0;  // core/launch/fast_divisor.hpp makes these two.
  unsigned shift = 0;
  unsigned unused = 0;
};

// The bytes of one page of an input, from its pointer.
struct InputSpan {
  long long begin = 0;
  long long bytes = 0;
};

struct StageValues {
  unsigned long long numbers[kMaxNumbers] = {};  // Of the expression, each in its node's format.
  unsigned fill[4] = {};                         // The padding value, repeated to fill 16 bytes.
  long long mask_limits[kMaxMasks] = {};
  InputSpan spans[kMaxFurtherInputs];
  PageAxis pages;
  Slots slots;
  unsigned tiles_per_page = 0;
  unsigned tiles = 0;  // Of the launch. With few blocks, each takes many.
};

// The daemon sends these bytes to its clients, so none may be padding.
static_assert(sizeof(StageValues) == 416, "another layout needs a new kConfigVersion");

}  // namespace permuted
