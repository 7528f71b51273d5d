// What may happen to an element between its load and its store: scale and bias, a cast, and
// padding. The kernels call these hooks, which compile to nothing for a plain Plan.
#pragma once

#include "chunks.cuh"
#include "geometry.cuh"
#include "numbers.cuh"

namespace permuted::device {

using numbers::Format;

// A scale or a bias: none, a number in the arguments, or a tensor of this format.
template <bool kIsGiven, Format kTensorFormat>
struct Factor {
  static constexpr bool kExists = kIsGiven;
  static constexpr Format kFormat = kTensorFormat;

  template <class Real>
  static PERMUTED_INLINE Real read(double number, const Byte* tensor, U64 offset, U64 limit) {
    if constexpr (kFormat == numbers::kNone) {
      return static_cast<Real>(number);
    } else {
      // An idle thread's offset may be anything.
      const auto bits =
          *reinterpret_cast<const Bits<bytes_of(kFormat)>*>(tensor + (offset < limit ? offset : 0));
      return numbers::decode<hardware::Math, kFormat, Real>(word_of(bits));
    }
  }
};

template <class Number, Format kFrom, Format kTo, U32 kParts, bool kConjugates, bool kSaturates,
          class ScaleFactor, class BiasFactor>
struct Convert {
  using Real = Number;
  using Scale = ScaleFactor;
  using Bias = BiasFactor;

  static PERMUTED_INLINE auto apply(Bits<kParts * bytes_of(kFrom)> element, Real scale, Real bias) {
    return pack<bytes_of(kTo), kParts>([&](U32 part) {
      Real value = numbers::decode<hardware::Math, kFrom, Real>(
          word_of(element_of<bytes_of(kFrom)>(element, part)));
      if constexpr (Scale::kExists || Bias::kExists)
        value = hardware::Math::fused_multiply_add(value, scale, bias);
      if (kConjugates && part == 1) value = -value;
      return bits_of<bytes_of(kTo)>(numbers::encode<hardware::Math, kTo, kSaturates>(value));
    });
  }
};

struct Keep {
  using Real = float;
  using Scale = Factor<false, numbers::kNone>;
  using Bias = Scale;

  template <class Element>
  static PERMUTED_INLINE Element apply(Element element, Real /*scale*/, Real /*bias*/) {
    return element;
  }
};

// A Plan with stages overrides these.
struct Plain {
  using Conversion = Keep;
  static constexpr U32 kLanePairs = 0;
  static constexpr U32 kFirstGuardPair = 0;
  static constexpr U32 kGuards = 0;
  static constexpr U32 kPairsInRow = 0;  // A bit for each pair that varies within a stored vector.
  static constexpr bool kCrops = false;
  static constexpr bool kInPlace = false;
};

// An element's lanes. Each pair has a Geometry of its own with its strides in it, so the arithmetic
// that finds an element's two offsets finds these too.
template <class Plan>
struct Lanes {
  using Index = typename Plan::Index;
  static constexpr U32 kAllPairs = ~0U;

  // offsets_in(geometry), for the pairs whose bit is set.
  template <class OffsetsIn>
  static PERMUTED_INLINE Lanes of(const Tensors<Plan>& tensors, OffsetsIn offsets_in,
                                  U32 wanted = kAllPairs) {
    Lanes lanes = {};
    PERMUTED_UNROLL
    for (U32 i = 0; i != Plan::kLanePairs; ++i) {
      if ((wanted >> i & 1) != 0) lanes.pairs[i] = offsets_in(tensors.lanes[i]);
    }
    return lanes;
  }

  PERMUTED_INLINE Lanes operator+(Lanes other) const {
    PERMUTED_UNROLL
    for (U32 i = 0; i != Plan::kLanePairs; ++i) other.pairs[i] = other.pairs[i] + pairs[i];
    return other;
  }

  // How far the nearest guard is below its limit, up to `most`. Zero for padding.
  PERMUTED_INLINE Index room(const Tensors<Plan>& tensors, Index most = 1) const {
    PERMUTED_UNROLL
    for (U32 i = 0; i != Plan::kGuards; ++i) {
      const Offsets<Index>& pair = pairs[Plan::kFirstGuardPair + i / 2];
      const auto limit = static_cast<Index>(tensors.values->limits[kFirstGuardLane + i]);
      most = smaller(most, limit - smaller(limit, i % 2 == 0 ? pair.source : pair.destination));
    }
    return most;
  }

  Offsets<Index> pairs[Plan::kLanePairs + 1];
};

// Takes element_at(i) through the stages, and joins kCount results. lanes_at(i) are its lanes.
template <U32 kCount, class Plan, class ElementAt, class LanesAt>
PERMUTED_INLINE auto convert_and_pack(const Tensors<Plan>& tensors, ElementAt element_at,
                                      LanesAt lanes_at) {
  using Conversion = typename Plan::Conversion;
  using Real = typename Conversion::Real;
  constexpr U32 kBytes = Plan::kDestinationElementBytes;
  constexpr bool kHasFactors = Conversion::Scale::kExists || Conversion::Bias::kExists;
  Real scale = 1;
  Real bias = 0;
  return pack<kBytes, kCount>([&](U32 i) -> Bits<kBytes> {
    const Lanes<Plan> lanes = lanes_at(i);
    if constexpr (kHasFactors) {
      const StageValues& values = *tensors.values;
      if (i == 0 || (Plan::kPairsInRow & 1) != 0) {
        scale = Conversion::Scale::template read<Real>(
            values.scale, tensors.scale, lanes.pairs[0].source, values.limits[kScaleLane]);
        bias = Conversion::Bias::template read<Real>(
            values.bias, tensors.bias, lanes.pairs[0].destination, values.limits[kBiasLane]);
      }
    }
    if constexpr (Plan::kGuards > 0 && !Plan::kCrops) {
      const U32* fill = tensors.values->fill;
      if (lanes.room(tensors) == 0)
        return element_of<kBytes>(Chunk{{fill[0], fill[1], fill[2], fill[3]}}, 0);
    }
    return Conversion::apply(element_at(i), scale, bias);
  });
}

// The arguments that only a kernel with stages has, and that are more than numbers.
template <class Plan>
struct LaneGeometries {
  Geometry<typename Plan::Index, Plan::kSlots> pairs[Plan::kLanePairs == 0 ? 1 : Plan::kLanePairs];
};
template <class Pointer, U32 kCapacity>
struct PointerList {
  Pointer items[kCapacity];
};

template <U32 kIndexBytes>
PERMUTED_INLINE I64 page_at(const Byte* indices, U32 position) {
  if constexpr (kIndexBytes == 0) return position;
  return kIndexBytes == 4 ? reinterpret_cast<const int*>(indices)[position]
                          : reinterpret_cast<const I64*>(indices)[position];
}

// Blocks count through tiles, then pages, then the tensors of a list. Returns the block's tensor.
PERMUTED_INLINE U32 tensor_of_block(const StageValues& values) {
  return static_cast<U32>(get_group_id(0)) /
         static_cast<U32>(values.tiles_per_page * values.pages.count);
}

// Moves the pointers to this block's page. Returns false if an index says to skip it.
template <class Plan>
PERMUTED_INLINE bool turn_to_page(Tensors<Plan>& tensors, const Byte* source_pages,
                                  const Byte* destination_pages) {
  if constexpr (!Plan::kHasPages) return true;
  const PageAxis& pages = tensors.values->pages;
  const auto tiles = static_cast<U32>(tensors.values->tiles_per_page);
  const U32 position = tensors.tile / tiles % static_cast<U32>(pages.count);
  const I64 from = page_at<Plan::kSourceIndexBytes>(source_pages, position);
  const I64 to =
      Plan::kInPlace ? from : page_at<Plan::kDestinationIndexBytes>(destination_pages, position);
  if (from < 0 || from >= pages.source_extent || to < 0 || to >= pages.destination_extent)
    return false;
  tensors.tile %= tiles;
  tensors.source += from * pages.source_stride;
  tensors.destination += to * pages.destination_stride;
  tensors.scale += from * pages.scale_stride;
  tensors.bias += from * pages.bias_stride;
  return true;
}

}  // namespace permuted::device
