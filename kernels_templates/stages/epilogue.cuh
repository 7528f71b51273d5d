// What happens to an element between its load and its store: the expression, and padding. For a
// Plan with no stages, all of this compiles to nothing.
#pragma once

#include "readers/inputs.cuh"
#include "stages/pages.cuh"
// It needs the PERMUTED_INLINE that those define.
#include "expression/operations.cuh"

namespace permuted::device {

using numbers::Format;

// The contract of the expression that is printed into a kernel, with the values of the empty one.
struct EmptyExpression {
  static constexpr bool kIsEmpty = true;
  static constexpr bool kReadsDestination = false;
  // If this is set, evaluate() gives a float, which is still to be rounded. A GPU rounds two floats
  // to a narrow format in one instruction, which is also a quicker one.
  static constexpr Format kRoundsTo = numbers::kNone;
  static constexpr bool kSaturates = false;

  // It takes the source's element, the destination's old one, and then one of each further input.
  template <class Element>
  static PERMUTED_INLINE Element evaluate(const StageValues*, Element source, Element) {
    return source;
  }
};

// The constants of the stages, with the values of a Plan that has none.
struct StageConstants {
  using Expression = EmptyExpression;
  using Inputs = InputList<>;
  static constexpr U32 kInputs = 0;  // One more than the highest number among those.
  static constexpr U32 kMasks = 0;
  static constexpr U32 kOffsetsWithinStore = 0;  // A bit for each that varies along a stored row.
  static constexpr bool kCrops = false;          // Padding is not written, and so gets no fill.

  static constexpr bool kHasNibbles = false;  // Elements have 4 bits, and offsets count those.
  static constexpr bool kInPlace = false;
  static constexpr bool kHasPages = false;
  static constexpr bool kHasSlots = false;
  static constexpr bool kHasList = false;
  static constexpr U32 kGridDims = 0;  // With pages: the first dims, which count a page's tiles.
  using SourcePages = PageIndices<0>;
  using DestinationPages = PageIndices<0>;
};

// These two are for printed expressions. A complex element has two parts.
template <Format kFormat, U32 kBytes>
PERMUTED_INLINE auto part_of(Bits<kBytes> element, U32 part) {
  return numbers::from_bits<kFormat>(word_of(element_of<bytes_of(kFormat)>(element, part)));
}

template <Format kFormat, class... Values>
PERMUTED_INLINE auto element_from(Values... parts) {
  const U64 words[] = {numbers::to_bits(parts)...};
  return pack<bytes_of(kFormat), sizeof...(Values)>(
      [&](U32 part) { return bits_of<bytes_of(kFormat)>(words[part]); });
}

// How far the nearest mask is below its limit, up to `most`. Zero for padding.
template <class Plan>
PERMUTED_INLINE auto room_at(const Tensors<Plan>& tensors, const OffsetsOf<Plan>& offsets,
                             typename Plan::Index most = 1) {
  PERMUTED_UNROLL
  for (U32 i = 0; i != Plan::kMasks; ++i) {
    const auto limit = static_cast<typename Plan::Index>(tensors.values->mask_limits[i]);
    most = smaller(most, limit - smaller(limit, offsets.at[kSides + Plan::kInputs + i]));
  }
  return most;
}

// Makes a vector of kCount results. It calls source_at(i) in the order of i, but not for padding,
// which offsets_at(i) tells. `old` is what the results will replace, if the expression reads that.
template <U32 kCount, class Plan, class SourceAt, class OffsetsAt>
PERMUTED_INLINE auto evaluate_vector(const Tensors<Plan>& tensors, SourceAt source_at,
                                     const InputElements<Plan, kCount>& inputs,
                                     Bits<kCount * Plan::kDestinationElementBytes> old,
                                     [[maybe_unused]] OffsetsAt offsets_at) {
  using Expression = typename Plan::Expression;
  constexpr U32 kBytes = Plan::kDestinationElementBytes;
  constexpr Format kTo = Expression::kRoundsTo;
  constexpr bool kFills = Plan::kMasks > 0 && !Plan::kCrops;
  const auto value_at = [&](U32 i) {
    const auto evaluate = [](auto... arguments) { return Expression::evaluate(arguments...); };
    return inputs.pass(i, evaluate, tensors.values, source_at(i), element_of<kBytes>(old, i));
  };
  if constexpr (kTo != numbers::kNone && kCount % 2 == 0 && !kFills) {
    return pack<2 * kBytes, kCount / 2>([&](U32 pair) {
      const float low = value_at(2 * pair);
      return bits_of<2 * kBytes>(numbers::encode_pair<hardware::Math, kTo, Expression::kSaturates>(
          {low, value_at(2 * pair + 1)}));
    });
  } else {
    return pack<kBytes, kCount>([&](U32 i) -> Bits<kBytes> {
      if constexpr (kFills) {
        const U32* fill = tensors.values->fill;
        if (room_at(tensors, offsets_at(i)) == 0)
          return element_of<kBytes>(Chunk{{fill[0], fill[1], fill[2], fill[3]}}, 0);
      }
      if constexpr (kTo == numbers::kNone) {
        return value_at(i);
      } else {
        return bits_of<kBytes>(
            numbers::encode<hardware::Math, kTo, Expression::kSaturates>(value_at(i)));
      }
    });
  }
}

}  // namespace permuted::device
