// The constants that several templates need.
//
// A template starts with its contract: a struct that declares every constant that it reads. The
// generated `Plan` derives from that struct, and hides each declaration with a value. A constant
// that is left out has no value, so the kernel does not compile.
#pragma once

#include "stages/epilogue.cuh"

namespace permuted::device {

// For every template.
struct CommonConstants : StageConstants {
  struct Index;                               // U32 or U64: holds any offset in bytes.
  static const U32 kElementBytes;             // In the source.
  static const U32 kDestinationElementBytes;  // The same, unless there is a cast.
  static const U32 kThreads;                  // Of a block.
  static const U32 kBlocksPerSm;              // The compiler must leave registers for this many.
  static const U32 kDims;                     // Of the Geometry argument.
  static const bool kIsExact;                 // The Geometry is a constant.
  struct SourceRemap;                         // A Remap for each side. Most have no steps.
  struct DestinationRemap;
};

// For a tile that has a Window on each side.
struct WindowConstants : CommonConstants {
  struct Grid;               // A LoopNest: from the block's index to the corner of its tile.
  struct SourceWindow;       // A Window along the axes that the source continues with.
  struct DestinationWindow;  // The same for the destination.
};

// What every template assumes.
template <class Plan>
constexpr bool kHasSoundConstants =
    is_power_of_two(Plan::kElementBytes) && Plan::kElementBytes <= kChunkBytes &&
    is_power_of_two(Plan::kDestinationElementBytes) &&
    Plan::kDestinationElementBytes <= kChunkBytes && Plan::kThreads % 32 == 0 &&
    Plan::kThreads <= 1024;

}  // namespace permuted::device
