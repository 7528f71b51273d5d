// Index arithmetic that all kernels share: the run-time argument, and the compile-time types with
// which a plan says how to read it. core/launch/kernel_config.hpp describes the same argument from
// the host.
//
// Offsets are from the caller's pointers, in bytes, or in nibbles where those are the elements.
// They are held in an unsigned Index and wrap, so negative strides need no care, and an offset
// computed for an idle thread is harmless.
#pragma once

#include "common/division.cuh"
#include "common/memory.cuh"
#include "common/remap.cuh"
#include "stages/values.cuh"

namespace permuted::device {

// An element's offsets, in the order of stages/operands.cuh. The compiler drops those that nothing
// reads.
template <class IndexType, U32 kCount>
struct OffsetList {
  using Index = IndexType;

  PERMUTED_INLINE Index source() const { return at[kSource]; }
  PERMUTED_INLINE Index destination() const { return at[kDestination]; }

  PERMUTED_INLINE OffsetList operator+(OffsetList other) const {
    return made_by([&](U32 i) { return at[i] + other.at[i]; });
  }
  PERMUTED_INLINE OffsetList operator*(Index count) const {
    return made_by([&](U32 i) { return at[i] * count; });
  }
  // Those that have no bit in `set` become zero.
  PERMUTED_INLINE OffsetList only(U32 set) const {
    return made_by([&](U32 i) { return has_bit(set, i) ? at[i] : 0; });
  }

  template <class OffsetAt>
  static PERMUTED_INLINE OffsetList made_by(OffsetAt offset_at) {
    OffsetList offsets;
    PERMUTED_UNROLL
    for (U32 i = 0; i < kCount; ++i) offsets.at[i] = offset_at(i);
    return offsets;
  }

  Index at[kCount];
};

template <class Plan>
using OffsetsOf = OffsetList<typename Plan::Index, kSides + Plan::kInputs + Plan::kMasks>;

// An axis, or a count of tiles. In an exact kernel, all members are constants.
template <class Offsets, bool kIsExact>
struct Dim {
  using Index = typename Offsets::Index;

  Index extent;
  Index magic;
  Index shift;
  Offsets stride;

  // Returns index % extent, and leaves index / extent.
  PERMUTED_INLINE Index take_digit(Index& index) const {
    if constexpr (kIsExact) return take_digit_of_constant(index, extent, shift);
    return take_digit_by_magic(index, extent, magic, shift);
  }
};

template <class OffsetsType, U32 kDims, bool kIsExact>
struct Geometry {
  using Offsets = OffsetsType;
  using Index = typename Offsets::Index;

  Offsets origin;
  Index source_begin;  // The source's lowest byte.
  Index source_bytes;  // From there to the end of its highest element.
  Dim<Offsets, kIsExact> dims[kDims];
};

template <class Plan>
using GeometryOf = Geometry<OffsetsOf<Plan>, Plan::kDims, Plan::kIsExact>;

PERMUTED_INLINE I64 to_signed(U32 offset) { return static_cast<int>(offset); }
PERMUTED_INLINE I64 to_signed(U64 offset) { return static_cast<I64>(offset); }

// A kernel's arguments. The plan ensures that no access is wider than what a Remap moves whole.
template <class Plan>
struct Tensors {
  using Index = typename Plan::Index;
  static constexpr U32 kUnitShift = Plan::kHasNibbles ? 1 : 0;  // From an offset to bytes.

  const Byte* source;
  Byte* destination;
  const GeometryOf<Plan>& geometry;
  U32 tile = static_cast<U32>(get_group_id(0));

  // Only a Plan with stages has these.
  const StageValues* values = nullptr;
  const Byte* inputs[Plan::kInputs + 1] = {};  // The last is spare: no array may be empty.

  PERMUTED_INLINE const Byte* source_at(Index offset) const {
    return source + (to_signed(Plan::SourceRemap::at(offset)) >> kUnitShift);
  }
  PERMUTED_INLINE Byte* destination_at(Index offset) const {
    return destination + (to_signed(Plan::DestinationRemap::at(offset)) >> kUnitShift);
  }

  // Only the low 32 bits of an address, for the functions of alignment.cuh.
  PERMUTED_INLINE U32 source_address(Index offset) const {
    return static_cast<U32>(reinterpret_cast<U64>(source)) + static_cast<U32>(offset);
  }
  PERMUTED_INLINE U32 destination_address(Index offset) const {
    return static_cast<U32>(reinterpret_cast<U64>(destination)) + static_cast<U32>(offset);
  }

  // Whether `bytes` bytes may be read at this offset. Gaps between elements may be read, but
  // nothing outside the source's span.
  PERMUTED_INLINE bool can_read(Index offset, U32 bytes) const {
    const Index starts = geometry.source_bytes < bytes ? 0 : geometry.source_bytes - bytes + 1;
    const auto byte = static_cast<Index>(to_signed(Plan::SourceRemap::at(offset)) >> kUnitShift);
    return byte - geometry.source_begin < starts;
  }
};

// How much of a tile may lie past the end of the tensor.
enum Overhang { kNoOverhang, kPartialOverhang, kWholeOverhang };

// kAxes axes, innermost first, counted by one flat index. A tile holds kSize consecutive values of
// it, and the next tile starts kStep later. So a tile keeps its shape whatever the extents are, and
// is ragged only at the very end. With no axes, the window is a single point.
template <U32 kFirstDim, U32 kAxes, U32 kWindowSize, U32 kWindowStep, Overhang kOverhang>
struct Window {
  static constexpr U32 kSize = kWindowSize;
  static constexpr U32 kStep = kWindowStep;
  static constexpr U32 kInnerDim = kFirstDim;
  static constexpr bool kMayBeEmpty = kOverhang == kWholeOverhang;

  template <class Geometry, class Index = typename Geometry::Index>
  static PERMUTED_INLINE Index extent(const Geometry& geometry) {
    Index product = 1;
    PERMUTED_UNROLL
    for (U32 i = kFirstDim; i < kFirstDim + kAxes; ++i) product *= geometry.dims[i].extent;
    return product;
  }

  // How many of the values from `start` on lie inside the tensor.
  template <class Geometry>
  static PERMUTED_INLINE U32 inside(const Geometry& geometry, typename Geometry::Index start) {
    using Index = typename Geometry::Index;
    if (kOverhang == kNoOverhang) return kSize;
    const Index end = extent(geometry);
    return static_cast<U32>(
        smaller<Index>(end - (kMayBeEmpty ? smaller(start, end) : start), kSize));
  }

  template <class Geometry>
  static PERMUTED_INLINE auto at(const Geometry& geometry, typename Geometry::Index index) {
    typename Geometry::Offsets offsets = {};
    PERMUTED_UNROLL
    for (U32 i = kFirstDim; i < kFirstDim + kAxes; ++i) {
      const auto& dim = geometry.dims[i];
      offsets = offsets + dim.stride * (i + 1 == kFirstDim + kAxes ? index : dim.take_digit(index));
    }
    return offsets;
  }
};

// Axes that lie whole in a tile, innermost first: constant extents, run-time strides.
template <U32 kFirstDim, U32... kExtents>
struct WholeAxes {
  static constexpr U32 kSize = (1U * ... * kExtents);

  // For an index below kSize.
  template <class Geometry>
  static PERMUTED_INLINE auto at([[maybe_unused]] const Geometry& geometry,
                                 [[maybe_unused]] U32 index) {
    typename Geometry::Offsets offsets = {};
    [[maybe_unused]] U32 axis = 0;
    [[maybe_unused]] const auto add = [&](U32 digit) {
      offsets = offsets + geometry.dims[kFirstDim + axis++].stride * digit;
    };
    // What is left of the index is the last axis's digit.
    (add(axis + 1 == sizeof...(kExtents) ? index : take_digit_in_tile<kExtents>(index)), ...);
    return offsets;
  }
};

// A constant list.
template <U32... kValues>
struct Numbers {
  static constexpr U32 kProduct = (1U * ... * kValues);

  static PERMUTED_INLINE constexpr U32 at(U32 index) {
    const U32 values[] = {kValues...};
    return values[index];
  }
};

template <U32 kModeExtent, U32 kModeStride>
struct Mode {
  static constexpr U32 kExtent = kModeExtent;
  static constexpr U32 kStride = kModeStride;
};

// A constant layout in CuTe's sense: the first mode is the fastest digit of the index.
template <class... Modes>
struct StaticLayout {
  static PERMUTED_INLINE U32 at([[maybe_unused]] U32 index) {
    U32 offset = 0;
    ((offset += take_digit_in_tile<Modes::kExtent>(index) * Modes::kStride), ...);
    return offset;
  }

  // Whether the offset of a multiple of `count` plus less than `count` is the sum of their offsets.
  static PERMUTED_INLINE constexpr bool adds_up_at(U32 count) {
    const U32 extents[] = {Modes::kExtent..., 0};
    for (U32 i = 0; i + 1 < sizeof...(Modes) && extents[i] % count != 0; ++i) {
      if (count % extents[i] != 0) return false;
      count /= extents[i];
    }
    return true;
  }

  // For an index that lies within the layout, which saves the last remainder.
  static PERMUTED_INLINE U32 within([[maybe_unused]] U32 index) {
    U32 offset = 0;
    [[maybe_unused]] U32 left = sizeof...(Modes);
    ((offset += (--left == 0 ? index : take_digit_in_tile<Modes::kExtent>(index)) * Modes::kStride),
     ...);
    return offset;
  }
};

// Where a block works. The source window runs along source rows, and the destination window along
// destination rows.
template <class Offsets>
struct Corner {
  Offsets offsets;
  typename Offsets::Index source_start;  // The first flat index of each window.
  typename Offsets::Index destination_start;
};

// One digit of the block index: a plain axis, or steps of one of the windows.
template <U32 kSourceWindowStep, U32 kDestinationWindowStep>
struct Loop {
  template <class Offsets, class Index>
  static PERMUTED_INLINE void advance(Corner<Offsets>& corner, Offsets stride, Index digit) {
    corner.source_start += digit * kSourceWindowStep;
    corner.destination_start += digit * kDestinationWindowStep;
    if (kSourceWindowStep + kDestinationWindowStep == 0) {
      corner.offsets = corner.offsets + stride * digit;
    }
  }
};

// The digits of the tile index, fastest first. They use the first dims.
template <class... Loops>
struct LoopNest {
  template <class Geometry>
  static PERMUTED_INLINE auto corner(const Geometry& geometry, U32 tile) {
    Corner<typename Geometry::Offsets> corner = {geometry.origin, 0, 0};
    typename Geometry::Index block = tile;
    U32 number = 0;
    const auto advance = [&](auto loop) {
      const auto& dim = geometry.dims[number++];
      loop.advance(corner, dim.stride, number == sizeof...(Loops) ? block : dim.take_digit(block));
    };
    (advance(Loops{}), ...);
    return corner;
  }
};

}  // namespace permuted::device
