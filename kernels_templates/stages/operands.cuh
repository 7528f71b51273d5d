// How operands and offsets are numbered. Kernels and the host both build this file.
#pragma once

namespace permuted {

// An operand is memory that a kernel reads or writes. The source is the input that tiles are cut
// for. The further inputs follow the two sides, and the page indices come last.
constexpr int kSource = 0;
constexpr int kDestination = 1;
constexpr int kSides = 2;
constexpr int kMaxFurtherInputs = 7;
constexpr int kStridedOperands = kSides + kMaxFurtherInputs;
constexpr int kSourcePages = kStridedOperands + kSource;
constexpr int kDestinationPages = kStridedOperands + kDestination;
constexpr int kOperandCount = kStridedOperands + kSides;

// An element has several offsets, each a sum of index * stride over its axes:
//
//   offset   0        1             2 to 8           9 to 12
//            source   destination   further inputs   masks
//
// The first ones count bytes in the operand of the same number. A mask's is a position along a
// padded axis: from the mask's limit on, the element is padding. Kernels leave out the offsets
// after the last input and the last mask that they have.
constexpr int kFirstMask = kStridedOperands;
constexpr int kMaxMasks = 4;
constexpr int kMaxOffsets = kFirstMask + kMaxMasks;

}  // namespace permuted
