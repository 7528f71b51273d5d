// The numbers of the operands and tracks. Kernels and the host both build this file.
#pragma once

namespace permuted {

// An operand is memory that a kernel reads or writes. core/request/operands.hpp has a row for each.
// The two sides come first, then the factors, then the page indices.
enum OperandId : int {
  kSource,
  kDestination,
  kScale,
  kBias,
  kSourcePages,
  kDestinationPages,
  kOperandCount
};

constexpr int kSides = kDestination + 1;
constexpr int kStridedOperands = kSourcePages;  // The sides and the factors.
constexpr int kFactors = kStridedOperands - kSides;

// A track is a sum of index * stride over an element's axes:
//
//   track    0        1             2       3       4 to 7
//            source   destination   scale   bias    guards
//
// The first ones are byte offsets into the operand of the same number. A guard is a position along
// a padded axis: from the guard's limit on, the element is padding.
constexpr int kFirstGuardTrack = kStridedOperands;
constexpr int kMaxGuards = 4;
constexpr int kTracks = kFirstGuardTrack + kMaxGuards;

static_assert(kFactors % 2 == 0 && kMaxGuards % 2 == 0, "kernels work out tracks in pairs");

}  // namespace permuted
