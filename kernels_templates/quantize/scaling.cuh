// The arithmetic of each recipe, to the bit. Kernels and the CPU path both build this file.
//
// A magnitude is the bits of a float that is not negative. As integers these have the order of
// their values, with infinity above all numbers and NaN above that. So a maximum never hides them.
#pragma once

#include "expression/numbers.cuh"

namespace permuted::quantizing {

using numbers::kFloatInfinity;
using numbers::kFloatMantissa;
using numbers::kFloatNan;
using numbers::same_bits;

enum class Element { kE4M3, kE5M2, kE2M1 };

// How a block's scale follows from its largest magnitude.
enum class Rule {
  kReciprocal,      // A float.
  kPowerOfTwo,      // The same, rounded up to a power of two.
  kPowerOfTwoByte,  // The same, as an e8m0 byte.
  kExponentUp,      // An e8m0 byte, rounded up, with no least magnitude.
  kExponentOcp,     // An e8m0 byte: the magnitude's exponent less that of the largest element.
  kTwoLevel,        // An e4m3 byte, which multiplies a float for the whole tensor.
};

PERMUTED_INLINE constexpr unsigned bits_of_element(Element element) {
  return element == Element::kE2M1 ? 4 : 8;
}

PERMUTED_INLINE constexpr float largest_of(Element element) {
  return element == Element::kE4M3 ? 448 : element == Element::kE5M2 ? 57344 : 6;
}

PERMUTED_INLINE constexpr unsigned bytes_of_scale(Rule rule) {
  return rule == Rule::kReciprocal || rule == Rule::kPowerOfTwo ? 4 : 1;
}

struct Scaling {
  unsigned code;  // The scale, as it is stored.
  float factor;   // What the elements are multiplied by.
};

// For a block with a NaN or an infinity.
PERMUTED_INLINE Scaling broken_scaling(Rule rule) {
  const unsigned byte = rule == Rule::kTwoLevel ? 0x7F : 0xFF;
  return {bytes_of_scale(rule) == 4 ? kFloatNan : byte, same_bits<float>(kFloatNan)};
}

// Of magnitude / largest element, biased as in a float, and at least 0.
PERMUTED_INLINE unsigned exponent_for(unsigned magnitude, Element element, bool rounds_up) {
  constexpr unsigned kMantissaMask = (1U << kFloatMantissa) - 1;
  const auto largest = same_bits<unsigned>(largest_of(element));
  // This carries into the exponent just if the magnitude's mantissa is above the largest element's.
  const unsigned carry = rounds_up ? kMantissaMask - (largest & kMantissaMask) : 0;
  const unsigned exponent = (magnitude + carry) >> kFloatMantissa;
  const unsigned power = (largest >> kFloatMantissa) - numbers::kFloatExponentOfOne;
  return exponent > power ? exponent - power : 0;
}

PERMUTED_INLINE float reciprocal_of_e8m0(unsigned code) {
  return same_bits<float>((2 * numbers::kFloatExponentOfOne - code) << kFloatMantissa);
}

// Below this, 1 / tensor_scale / block_scale could overflow, and a tensor of zeros would get NaNs.
constexpr float kLeastTensorScale = 0x1p-121F;

PERMUTED_INLINE float tensor_scale_for(float maximum) {
  const bool is_sound = maximum >= 0 && maximum < same_bits<float>(kFloatInfinity);
  const float scale = maximum / (largest_of(Element::kE4M3) * largest_of(Element::kE2M1));
  if (!is_sound) return same_bits<float>(kFloatNan);
  return scale < kLeastTensorScale ? kLeastTensorScale : scale;
}

template <class Machine>
PERMUTED_INLINE Scaling two_level_scaling(float size, float tensor_scale) {
  constexpr float kLeastNormal = 0x1p-6F;
  const float wanted = size / largest_of(Element::kE2M1) / tensor_scale;
  const auto code = static_cast<unsigned>(numbers::encode<Machine, numbers::kE4M3, true>(
      wanted < kLeastNormal ? kLeastNormal : wanted));
  return {code, 1 / tensor_scale / numbers::decode<Machine, numbers::kE4M3, float>(code)};
}

// Only Rule::kTwoLevel reads the tensor's scale.
template <class Machine>
PERMUTED_INLINE Scaling scaling_for(Rule rule, Element element, unsigned magnitude,
                                    float tensor_scale) {
  if (magnitude >= kFloatInfinity) return broken_scaling(rule);
  if (rule == Rule::kTwoLevel)
    return two_level_scaling<Machine>(same_bits<float>(magnitude), tensor_scale);
  if (rule == Rule::kExponentUp || rule == Rule::kExponentOcp) {
    const unsigned code = exponent_for(magnitude, element, rule == Rule::kExponentUp);
    return {code, reciprocal_of_e8m0(code)};
  }
  const auto least = same_bits<unsigned>(1e-12F);
  const unsigned size = magnitude < least ? least : magnitude;
  if (rule == Rule::kReciprocal) {
    const float factor = largest_of(element) / same_bits<float>(size);
    return {same_bits<unsigned>(1 / factor), factor};
  }
  const unsigned code = exponent_for(size, element, true);
  return {rule == Rule::kPowerOfTwo ? code << kFloatMantissa : code, reciprocal_of_e8m0(code)};
}

// For a scale that the caller chose. One that is negative or not finite is broken. A step of zeros
// gives the next step a scale of zero, which says nothing of its values, and so stands for 1.
PERMUTED_INLINE Scaling given_scaling(float scale) {
  constexpr unsigned kLeastNormal = 1U << kFloatMantissa;
  auto bits = same_bits<unsigned>(scale == 0 ? 1 : scale);
  if (bits >= kFloatInfinity) return broken_scaling(Rule::kReciprocal);
  if (bits < kLeastNormal) bits = kLeastNormal;
  return {bits, 1 / same_bits<float>(bits)};
}

// What a block's elements are multiplied by when they are dequantised.
template <class Machine>
PERMUTED_INLINE float value_of_scale(Rule rule, unsigned code, float tensor_scale) {
  if (bytes_of_scale(rule) == 4) return same_bits<float>(code);
  if (rule != Rule::kTwoLevel) return numbers::decode<Machine, numbers::kE8M0, float>(code);
  return Machine::multiply(tensor_scale, numbers::decode<Machine, numbers::kE4M3, float>(code));
}

// A code times its scale, for a result of this format. Quantising may round a value up past the
// format's largest, by at most an eighth more than the next power of two. Such a product saturates.
// A larger one is a true overflow.
template <class Machine>
PERMUTED_INLINE float dequantized(numbers::Format format, float code, float scale) {
  const bool is_half = format == numbers::kFloat16;
  const float largest = is_half                        ? 65504
                        : format == numbers::kBfloat16 ? 0x1.fep127F
                                                       : 0x1.fffffep127F;
  // Halves, since the product itself may overflow a float.
  const float half = Machine::size_of(code * (scale * 0.5F));
  const bool saturates = half > largest * 0.5F && half <= (is_half ? 0x1.2p15F : 0x1.2p127F);
  const float product = Machine::multiply(code, scale);
  return saturates ? (product < 0 ? -largest : largest) : product;
}

// The code of a size is the least of three lines, rounded to nearest even:
//
//   size    0  0.5  1  1.5  2  3  4  6        up to 2: 2 * size    to 4: size + 2
//   code    0   1   2   3   4  5  6  7        to 6: size / 2 + 4
//
// Adding kCarrier rounds each to an integer, and leaves that in the sum's lowest bits. A NaN
// becomes 6.
template <class Machine>
PERMUTED_INLINE unsigned round_to_e2m1(float value) {
  constexpr float kCarrier = 0x1p23F;
  const float size = Machine::smaller(Machine::size_of(value), largest_of(Element::kE2M1));
  const float low = size * 2 + kCarrier;
  const float middle = size + (kCarrier + 2);
  const float high = size * 0.5F + (kCarrier + 4);
  const auto sum = same_bits<unsigned>(Machine::smaller(Machine::smaller(low, middle), high));
  return (sum & 7) | numbers::sign_of(same_bits<unsigned>(value)) << 3;
}

// As Narrow::widen: the shifted code is the right float but for the exponent's bias.
PERMUTED_INLINE float widen_e2m1(unsigned code) {
  return same_bits<float>((code & 7) << (kFloatMantissa - 1) | (code & 8) << 28) * 0x1p126F;
}

// Two neighbours, saturated. The first is in the lower bits.
template <class Machine, Element kElement>
PERMUTED_INLINE unsigned encode_elements(numbers::Pair values) {
  if constexpr (kElement == Element::kE2M1) {
    return round_to_e2m1<Machine>(values.low) + (round_to_e2m1<Machine>(values.high) << 4);
  } else {
    constexpr auto kFormat = kElement == Element::kE4M3 ? numbers::kE4M3 : numbers::kE5M2;
    return numbers::encode_pair<Machine, kFormat, true>(values);
  }
}

template <class Machine, Element kElement>
PERMUTED_INLINE numbers::Pair decode_elements(unsigned codes) {
  if constexpr (kElement == Element::kE2M1) {
    return {widen_e2m1(codes), widen_e2m1(codes >> 4)};
  } else {
    constexpr auto kFormat = kElement == Element::kE4M3 ? numbers::kE4M3 : numbers::kE5M2;
    return numbers::decode_pair<Machine, kFormat>(codes);
  }
}

// The magnitude of a number, from its bits without the sign. All NaNs give the same one.
template <class Machine, numbers::Format kFormat>
PERMUTED_INLINE unsigned magnitude_of(unsigned size_bits) {
  const auto bits = same_bits<unsigned>(numbers::decode<Machine, kFormat, float>(size_bits));
  return bits > kFloatInfinity ? kFloatNan : bits;
}

}  // namespace permuted::quantizing
