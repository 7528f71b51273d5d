// What may happen to an element between its load and its store: scale and bias, a cast, and
// padding. For a Plan with no stages, all of this compiles to nothing.
#pragma once

#include "common/chunks.cuh"
#include "stages/numbers.cuh"
#include "stages/pages.cuh"
#include "stages/tracks.cuh"

namespace permuted::device {

using numbers::Format;

// A cast. Real is float or double, and holds the value on its way.
template <class Number, Format kFromFormat, Format kToFormat>
struct Formats {
  using Real = Number;
  static constexpr Format kFrom = kFromFormat;
  static constexpr Format kTo = kToFormat;
};

// A factor: a tensor of this format, or a number if the format is kNone.
template <OperandId kId, Format kFormat, bool kIsGiven = true>
struct Factor {
  static constexpr bool kExists = kIsGiven;

  // A factor that is not given reads as its neutral value, which changes no element.
  template <class Real, class Plan>
  static PERMUTED_INLINE Real read(const Tensors<Plan>& tensors, const Tracks<Plan>& tracks) {
    if constexpr (kFormat == numbers::kNone) {
      return static_cast<Real>(tensors.values->number_of(kId));
    } else {
      // An idle thread's offset may be anything.
      const U64 offset = tracks.offset_into(kId);
      const U64 limit = tensors.values->limit_of(kId);
      const Byte* address = tensors.factors[kId - kSides] + (offset < limit ? offset : 0);
      const auto bits = *reinterpret_cast<const Bits<bytes_of(kFormat)>*>(address);
      return numbers::decode<hardware::Math, kFormat, Real>(word_of(bits));
    }
  }
};

// The constants of the stages, with the values of a Plan that has none.
struct StageConstants {
  using Cast = Formats<float, numbers::kNone, numbers::kNone>;
  static constexpr bool kIsComplex = false;
  static constexpr bool kConjugates = false;
  static constexpr bool kSaturates = false;
  using Scale = Factor<kScale, numbers::kNone, false>;
  using Bias = Factor<kBias, numbers::kNone, false>;

  static constexpr U32 kTrackPairs = 0;        // Beside the pair of the two sides.
  static constexpr U32 kFirstGuardPair = 0;    // The factors' pair comes first, if it is needed.
  static constexpr U32 kPairsWithinStore = 0;  // A bit for each that varies within a stored vector.
  static constexpr U32 kGuards = 0;
  static constexpr bool kCrops =
      false;  // Padding is not written, where it would else get the fill.

  static constexpr bool kHasNibbles = false;  // Elements have 4 bits, and offsets count those.
  static constexpr bool kInPlace = false;
  static constexpr bool kHasPages = false;
  using SourcePages = PageIndices<0>;
  using DestinationPages = PageIndices<0>;
};

template <class Plan>
constexpr bool kHasFactors = Plan::Scale::kExists || Plan::Bias::kExists;

template <class Plan, class Real>
PERMUTED_INLINE Bits<Plan::kDestinationElementBytes> convert(Bits<Plan::kElementBytes> element,
                                                             [[maybe_unused]] Real scale,
                                                             [[maybe_unused]] Real bias) {
  constexpr Format kFrom = Plan::Cast::kFrom;
  constexpr Format kTo = Plan::Cast::kTo;
  if constexpr (kFrom == numbers::kNone) {
    return element;
  } else if constexpr (!kHasFactors<Plan> && !Plan::kIsComplex) {
    return bits_of<bytes_of(kTo)>(
        numbers::cast<hardware::Math, kFrom, kTo, Plan::kSaturates, Real>(word_of(element)));
  } else {
    return pack<bytes_of(kTo), (Plan::kIsComplex ? 2 : 1)>([&](U32 part) {
      Real value = numbers::decode<hardware::Math, kFrom, Real>(
          word_of(element_of<bytes_of(kFrom)>(element, part)));
      if constexpr (kHasFactors<Plan>)
        value = hardware::Math::fused_multiply_add(value, scale, bias);
      if (Plan::kConjugates && part == 1) value = -value;
      return bits_of<bytes_of(kTo)>(numbers::encode<hardware::Math, kTo, Plan::kSaturates>(value));
    });
  }
}

// Takes element_at(i) through the stages, and joins kCount results. tracks_at(i) are its tracks.
template <U32 kCount, class Plan, class ElementAt, class TracksAt>
PERMUTED_INLINE auto convert_and_pack(const Tensors<Plan>& tensors, ElementAt element_at,
                                      TracksAt tracks_at) {
  using Real = typename Plan::Cast::Real;
  constexpr U32 kBytes = Plan::kDestinationElementBytes;
  Real scale = 1;
  Real bias = 0;
  return pack<kBytes, kCount>([&](U32 i) -> Bits<kBytes> {
    const Tracks<Plan> tracks = tracks_at(i);
    if constexpr (kHasFactors<Plan>) {
      if (i == 0 || has_bit(Plan::kPairsWithinStore, 0)) {
        scale = Plan::Scale::template read<Real>(tensors, tracks);
        bias = Plan::Bias::template read<Real>(tensors, tracks);
      }
    }
    if constexpr (Plan::kGuards > 0 && !Plan::kCrops) {
      const U32* fill = tensors.values->fill;
      if (tracks.room(tensors) == 0)
        return element_of<kBytes>(Chunk{{fill[0], fill[1], fill[2], fill[3]}}, 0);
    }
    return convert<Plan>(element_at(i), scale, bias);
  });
}

}  // namespace permuted::device
