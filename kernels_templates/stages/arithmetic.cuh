// What may happen to an element between its load and its store: scale and bias, a sum with the
// destination, a cast, and padding. For a Plan with no stages, all of this compiles to nothing.
#pragma once

#include "common/chunks.cuh"
#include "stages/numbers.cuh"
#include "stages/pages.cuh"
#include "stages/tracks.cuh"
#include "stages/whole_numbers.cuh"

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
  static constexpr bool kAccumulates = false;  // The destination is read too.
  static constexpr bool kHasComplexFactors = false;
  static constexpr bool kTruncates = false;
  using Scale = Factor<kScale, numbers::kNone, false>;
  using Bias = Factor<kBias, numbers::kNone, false>;

  static constexpr U32 kTrackPairs = 0;        // Beside the pair of the two sides.
  static constexpr U32 kFirstGuardPair = 0;    // The factors' pair comes first, if it is needed.
  static constexpr U32 kPairsWithinStore = 0;  // A bit for each that varies within a stored vector.
  static constexpr U32 kGuards = 0;
  static constexpr bool kCrops = false;  // Padding is not written, and so gets no fill.

  static constexpr bool kHasNibbles = false;  // Elements have 4 bits, and offsets count those.
  static constexpr bool kInPlace = false;
  static constexpr bool kHasPages = false;
  static constexpr bool kHasSlots = false;
  static constexpr bool kHasList = false;
  static constexpr U32 kGridSlots = 0;  // With pages: the first slots, which count a page's tiles.
  using SourcePages = PageIndices<0>;
  using DestinationPages = PageIndices<0>;
};

template <class Plan>
constexpr bool kHasFactors = Plan::Scale::kExists || Plan::Bias::kExists;

template <Format kFormat, class Real, U32 kBytes>
PERMUTED_INLINE Real number_in(Bits<kBytes> element, U32 part) {
  return numbers::decode<hardware::Math, kFormat, Real>(
      word_of(element_of<bytes_of(kFormat)>(element, part)));
}

// One part of scale * element + bias + beta * previous.
template <class Plan, class Real>
PERMUTED_INLINE Real compute(const Tensors<Plan>& tensors, Bits<Plan::kElementBytes> element,
                             Bits<Plan::kDestinationElementBytes> previous, U32 part,
                             [[maybe_unused]] Real scale, [[maybe_unused]] Real bias) {
  using Math = hardware::Math;
  const auto source = [&](U32 i) {
    const Real value = number_in<Plan::Cast::kFrom, Real>(element, i);
    return Plan::kConjugates && i == 1 ? -value : value;
  };
  const auto old = [&](U32 i) { return number_in<Plan::Cast::kTo, Real>(previous, i); };
  if constexpr (Plan::kHasComplexFactors) {
    const FurtherValues& further = *tensors.further;
    numbers::Complex<Real> sum = numbers::multiply_add<Math, Real>(
        {scale, static_cast<Real>(further.scale_imaginary)}, {source(0), source(1)}, {bias, bias});
    if constexpr (Plan::kAccumulates) {
      sum = numbers::multiply_add<Math, Real>(
          {static_cast<Real>(further.beta), static_cast<Real>(further.beta_imaginary)},
          {old(0), old(1)}, sum);
    }
    return part == 0 ? sum.real : sum.imaginary;
  } else {
    Real value = source(part);
    if constexpr (kHasFactors<Plan>) value = Math::fused_multiply_add(value, scale, bias);
    if constexpr (Plan::kAccumulates)
      value = Math::fused_multiply_add(old(part), static_cast<Real>(tensors.further->beta), value);
    return Plan::kTruncates ? Math::toward_zero(value) : value;
  }
}

template <class Plan>
PERMUTED_INLINE numbers::MaybeWhole compute_whole(const Tensors<Plan>& tensors,
                                                  Bits<Plan::kElementBytes> element,
                                                  Bits<Plan::kDestinationElementBytes> previous,
                                                  double scale, double bias) {
  using numbers::MaybeWhole;
  constexpr Format kFrom = Plan::Cast::kFrom;
  MaybeWhole sum = MaybeWhole::of(kFrom, word_of(element), number_in<kFrom, double>(element, 0))
                       .times_plus(MaybeWhole::of(scale), MaybeWhole::of(bias));
  if constexpr (Plan::kAccumulates) {
    sum = MaybeWhole::of(Plan::Cast::kTo, word_of(previous), 0)
              .times_plus(MaybeWhole::of(tensors.further->beta), sum);
  }
  return sum;
}

template <class Plan>
PERMUTED_INLINE Bits<Plan::kDestinationElementBytes> cast_only(Bits<Plan::kElementBytes> element) {
  using Cast = typename Plan::Cast;
  if constexpr (Cast::kFrom == numbers::kNone) {
    return element;
  } else {
    return bits_of<bytes_of(Cast::kTo)>(
        numbers::cast<hardware::Math, Cast::kFrom, Cast::kTo, Plan::kSaturates,
                      typename Cast::Real>(word_of(element)));
  }
}

template <class Plan, class Real>
PERMUTED_INLINE Bits<Plan::kDestinationElementBytes> convert(
    [[maybe_unused]] const Tensors<Plan>& tensors, Bits<Plan::kElementBytes> element,
    [[maybe_unused]] Bits<Plan::kDestinationElementBytes> previous, [[maybe_unused]] Real scale,
    [[maybe_unused]] Real bias) {
  [[maybe_unused]] constexpr Format kTo = Plan::Cast::kTo;
  if constexpr (Plan::Cast::kFrom == numbers::kNone ||
                (!kHasFactors<Plan> && !Plan::kIsComplex && !Plan::kTruncates)) {
    return cast_only<Plan>(element);
  } else {
    if constexpr (kHasFactors<Plan> && numbers::needs_whole_numbers(Plan::Cast::kFrom, kTo)) {
      const numbers::MaybeWhole sum = compute_whole(tensors, element, previous, scale, bias);
      if (sum.is_whole) return bits_of<bytes_of(kTo)>(sum.narrowed(kTo, Plan::kSaturates));
    }
    return pack<bytes_of(kTo), (Plan::kIsComplex ? 2 : 1)>([&](U32 part) {
      return bits_of<bytes_of(kTo)>(numbers::encode<hardware::Math, kTo, Plan::kSaturates>(
          compute(tensors, element, previous, part, scale, bias)));
    });
  }
}

// A GPU rounds two floats to a narrow format in one instruction, which is also a quicker one.
template <class Plan, Format kTo = Plan::Cast::kTo>
constexpr bool kConvertsPairs =
    kTo >= numbers::kFloat16 && kTo <= numbers::kE5M2 && sizeof(typename Plan::Cast::Real) == 4 &&
    !Plan::kIsComplex && (Plan::kGuards == 0 || Plan::kCrops);

// Takes element_at(i) through the stages, in the order of i, and joins kCount results. tracks_at(i)
// are its tracks. `previous` is what the results will replace. Only a Plan that accumulates needs
// it.
template <U32 kCount, class Plan, class ElementAt, class TracksAt>
PERMUTED_INLINE auto convert_and_pack(const Tensors<Plan>& tensors, ElementAt element_at,
                                      TracksAt tracks_at,
                                      Bits<kCount * Plan::kDestinationElementBytes> previous) {
  using Real = typename Plan::Cast::Real;
  constexpr U32 kBytes = Plan::kDestinationElementBytes;
  Real scale = 1;
  Real bias = 0;
  const auto read_factors = [&](U32 i) {
    if (!kHasFactors<Plan> || (i > 0 && !has_bit(Plan::kPairsWithinStore, 0))) return;
    const Tracks<Plan> tracks = tracks_at(i);
    scale = Plan::Scale::template read<Real>(tensors, tracks);
    bias = Plan::Bias::template read<Real>(tensors, tracks);
  };
  if constexpr (kConvertsPairs<Plan> && kCount % 2 == 0) {
    const auto value_at = [&](U32 i) {
      read_factors(i);
      return compute(tensors, element_at(i), element_of<kBytes>(previous, i), 0, scale, bias);
    };
    return pack<2 * kBytes, kCount / 2>([&](U32 pair) {
      const float low = value_at(2 * pair);
      return bits_of<2 * kBytes>(
          numbers::encode_pair<hardware::Math, Plan::Cast::kTo, Plan::kSaturates>(
              {low, value_at(2 * pair + 1)}));
    });
  } else {
    return pack<kBytes, kCount>([&](U32 i) -> Bits<kBytes> {
      read_factors(i);
      if constexpr (Plan::kGuards > 0 && !Plan::kCrops) {
        const U32* fill = tensors.values->fill;
        if (tracks_at(i).room(tensors) == 0)
          return element_of<kBytes>(Chunk{{fill[0], fill[1], fill[2], fill[3]}}, 0);
      }
      return convert(tensors, element_at(i), element_of<kBytes>(previous, i), scale, bias);
    });
  }
}

}  // namespace permuted::device
