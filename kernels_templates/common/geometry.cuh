// Index arithmetic that all kernels share: the run-time argument, and the compile-time types with
// which a plan says how to read it. core/bind/recipe.hpp describes the same argument from the host.
//
// Offsets are in bytes from the caller's pointers. They are held in an unsigned Index and wrap, so
// negative strides need no care, and an offset computed for an idle thread is harmless.
#pragma once

#include "common/division.cuh"
#include "common/remap.cuh"
#include "stages/values.cuh"

namespace permuted::device {

// The values of a pair of tracks. The members are named for the source's and the destination's
// tracks, but also hold the pairs of factors and of guards.
template <class Index>
struct Offsets {
  Index source;
  Index destination;

  PERMUTED_INLINE Index of_track(U32 track) const { return track % 2 == 0 ? source : destination; }
  PERMUTED_INLINE Offsets operator+(Offsets other) const {
    return {source + other.source, destination + other.destination};
  }
  PERMUTED_INLINE Offsets operator*(Index count) const {
    return {source * count, destination * count};
  }
};

// In an exact kernel, all members are constants.
template <class Index, bool kIsExact = false>
struct Slot {
  Index extent;
  Index magic;
  Index shift;
  Offsets<Index> stride;

  // Returns index % extent, and leaves index / extent. The top bit of `index` must be clear.
  // core/bind/fast_divisor.hpp makes the magic number and the shift.
  PERMUTED_INLINE Index take_digit(Index& index) const {
    if constexpr (kIsExact) return take_digit_of_constant(index, extent, shift);
    const Index quotient = (hardware::multiply_high(index, magic) + index) >> shift;
    const Index digit = index - quotient * extent;
    index = quotient;
    return digit;
  }
};

template <class Index, U32 kSlots, bool kIsExact>
struct Geometry {
  Offsets<Index> origin;
  Index source_begin;  // The source's lowest byte.
  Index source_bytes;  // From there to the end of its highest element.
  Slot<Index, kIsExact> slots[kSlots];
};

template <class Plan>
using GeometryOf = Geometry<typename Plan::Index, Plan::kSlots, Plan::kIsExact>;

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
  const GeometryOf<Plan>* tracks = nullptr;
  const Byte* factors[kFactors] = {};
  const FurtherValues* further = nullptr;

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

  // Whether `bytes` bytes may be read here. Gaps between elements may be read, but nothing outside
  // the source's span.
  PERMUTED_INLINE bool can_read(Index offset, U32 bytes) const {
    const Index starts = geometry.source_bytes < bytes ? 0 : geometry.source_bytes - bytes + 1;
    return Plan::SourceRemap::at(offset) - geometry.source_begin < starts;
  }
};

// How much of a tile may lie past the end of the tensor.
enum Overhang { kNoOverhang, kPartialOverhang, kWholeOverhang };

// kAxes axes, innermost first, counted by one flat index. A tile holds kSize consecutive values of
// it, and the next tile starts kStep later. So a tile keeps its shape whatever the extents are, and
// is ragged only at the very end. With no axes, the window is a single point.
template <U32 kFirstSlot, U32 kAxes, U32 kWindowSize, U32 kWindowStep, Overhang kOverhang>
struct Window {
  static constexpr U32 kSize = kWindowSize;
  static constexpr U32 kStep = kWindowStep;
  static constexpr U32 kInnerSlot = kFirstSlot;
  static constexpr bool kMayBeEmpty = kOverhang == kWholeOverhang;

  template <class Index, U32 kSlots, bool kIsExact>
  static PERMUTED_INLINE Index extent(const Geometry<Index, kSlots, kIsExact>& geometry) {
    Index product = 1;
    PERMUTED_UNROLL
    for (U32 i = kFirstSlot; i < kFirstSlot + kAxes; ++i) product *= geometry.slots[i].extent;
    return product;
  }

  // How many of the values from `start` on lie inside the tensor.
  template <class Index, U32 kSlots, bool kIsExact>
  static PERMUTED_INLINE U32 inside(const Geometry<Index, kSlots, kIsExact>& geometry,
                                    Index start) {
    if (kOverhang == kNoOverhang) return kSize;
    const Index end = extent(geometry);
    return static_cast<U32>(
        smaller<Index>(end - (kMayBeEmpty ? smaller(start, end) : start), kSize));
  }

  template <class Index, U32 kSlots, bool kIsExact>
  static PERMUTED_INLINE Offsets<Index> at(const Geometry<Index, kSlots, kIsExact>& geometry,
                                           Index index) {
    Offsets<Index> offsets = {0, 0};
    PERMUTED_UNROLL
    for (U32 i = kFirstSlot; i < kFirstSlot + kAxes; ++i) {
      const auto& slot = geometry.slots[i];
      offsets =
          offsets + slot.stride * (i + 1 == kFirstSlot + kAxes ? index : slot.take_digit(index));
    }
    return offsets;
  }
};

// Axes that lie whole in a tile, innermost first: constant extents, run-time strides.
template <U32 kFirstSlot, U32... kExtents>
struct WholeAxes {
  static constexpr U32 kSize = (1U * ... * kExtents);

  // For an index below kSize.
  template <class Index, U32 kSlots, bool kIsExact>
  static PERMUTED_INLINE Offsets<Index> at(const Geometry<Index, kSlots, kIsExact>& geometry,
                                           [[maybe_unused]] U32 index) {
    Offsets<Index> offsets = {0, 0};
    [[maybe_unused]] const auto* slot = geometry.slots + kFirstSlot;
    [[maybe_unused]] U32 left = sizeof...(kExtents);
    ((offsets =
          offsets + slot++->stride * (--left == 0 ? index : take_digit_in_tile<kExtents>(index))),
     ...);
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
template <class Index>
struct Corner {
  Offsets<Index> offsets;
  Index source_start;  // The first flat index of each window.
  Index destination_start;
};

// One digit of the block index: a plain axis, or steps of one of the windows.
template <U32 kSourceWindowStep, U32 kDestinationWindowStep>
struct Loop {
  template <class Index>
  static PERMUTED_INLINE void advance(Corner<Index>& corner, Offsets<Index> stride, Index digit) {
    corner.source_start += digit * kSourceWindowStep;
    corner.destination_start += digit * kDestinationWindowStep;
    if (kSourceWindowStep + kDestinationWindowStep == 0) {
      corner.offsets = corner.offsets + stride * digit;
    }
  }
};

// The digits of the tile index, fastest first. They use the first slots.
template <class... Loops>
struct LoopNest {
  template <class Index, U32 kSlots, bool kIsExact>
  static PERMUTED_INLINE Corner<Index> corner(const Geometry<Index, kSlots, kIsExact>& geometry,
                                              U32 tile) {
    Corner<Index> corner = {geometry.origin, 0, 0};
    Index block = tile;
    const auto* slot = geometry.slots;
    const auto* last = slot + sizeof...(Loops) - 1;
    ((Loops::advance(corner, slot->stride, slot == last ? block : slot->take_digit(block)), ++slot),
     ...);
    return corner;
  }
};

}  // namespace permuted::device
