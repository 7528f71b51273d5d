// Casts between number formats, to the bit. Kernels and the CPU path both build this file, so it
// includes nothing, and whoever includes it defines PERMUTED_INLINE.
//
// The parameter `Machine` supplies nearest_integer, and any casts that the hardware has.
#pragma once

namespace permuted::numbers {

// These numbers are part of the RPC, so they must not change. A complex number uses the format of
// its two parts.
enum Format : int {
  kNone,
  kFloat64,
  kFloat32,
  kFloat16,
  kBfloat16,
  kE4M3,
  kE5M2,
  kUint8,
  kInt8,
  kInt32
};

PERMUTED_INLINE constexpr unsigned bytes_of(Format format) {
  return format == kFloat64                          ? 8
         : format == kFloat32 || format == kInt32    ? 4
         : format == kFloat16 || format == kBfloat16 ? 2
                                                     : 1;
}

PERMUTED_INLINE constexpr bool is_integer(Format format) { return format >= kUint8; }

// Whether too large a value may be clamped. The wider floats always give infinity.
PERMUTED_INLINE constexpr bool can_saturate(Format format) { return format >= kE4M3; }

// Whether a float cannot hold all of its values.
PERMUTED_INLINE constexpr bool needs_double(Format format) {
  return format == kFloat64 || format == kInt32;
}

using Word = unsigned long long;  // Holds the bits of any format.

template <class To, class From>
PERMUTED_INLINE To same_bits(From from) {
  const union {
    From from;
    To to;
  } both = {from};
  return both.to;
}

// A float is [sign | 8 bits of exponent | 23 bits of mantissa].
constexpr unsigned kFloatMantissa = 23;
constexpr unsigned kFloatExponentOfOne = 127;
constexpr unsigned kFloatInfinity = 0x7F800000;
constexpr unsigned kFloatNan = 0x7FFFFFFF;

PERMUTED_INLINE constexpr unsigned without_sign(unsigned bits) { return bits & kFloatNan; }
PERMUTED_INLINE constexpr unsigned sign_of(unsigned bits) { return bits >> 31; }

// The bits of the float 2^power.
PERMUTED_INLINE constexpr unsigned power_of_two(int power) {
  return (kFloatExponentOfOne + power) << kFloatMantissa;
}

// A float of fewer bits. e4m3 has no infinity, so its overflow code is its NaN.
template <Format kFormat>
struct Narrow {
  static constexpr unsigned kBits = 8 * bytes_of(kFormat);
  static constexpr unsigned kMantissa = kFormat == kFloat16    ? 10
                                        : kFormat == kBfloat16 ? 7
                                        : kFormat == kE4M3     ? 3
                                                               : 2;
  static constexpr int kExponentOfOne = (1 << (kBits - kMantissa - 2)) - 1;
  static constexpr int kLeastPower = 1 - kExponentOfOne;            // Of a normal number.
  static constexpr unsigned kDropped = kFloatMantissa - kMantissa;  // Bits that a float has more.
  static constexpr unsigned kNan = (1U << (kBits - 1)) - 1;         // All bits but the sign.
  static constexpr unsigned kOverflow = kFormat == kE4M3 ? kNan : kNan >> kMantissa << kMantissa;

  static PERMUTED_INLINE float widen(unsigned code) {
    if constexpr (kFormat == kBfloat16) return same_bits<float>(code << kDropped);
    const unsigned size = code & kNan;
    // Shifting the code into a float's fields gives the right value, normal or subnormal, except
    // for the exponent's bias. Multiplying by this power of two corrects that.
    constexpr unsigned kCorrection = power_of_two(kFloatExponentOfOne - kExponentOfOne);
    float value = same_bits<float>(size << kDropped) * same_bits<float>(kCorrection);
    const bool is_infinite = kFormat != kE4M3 && size == kOverflow;
    if (size >= kOverflow) value = same_bits<float>(is_infinite ? kFloatInfinity : kFloatNan);
    return code > kNan ? -value : value;
  }

  static PERMUTED_INLINE unsigned round(float value, bool saturates) {
    const unsigned bits = same_bits<unsigned>(value);
    const unsigned size = without_sign(bits);
    if (size > kFloatInfinity) return kNan;
    const unsigned subnormal = round_subnormal(size);
    const unsigned normal = round_normal(size);
    const unsigned code = size < power_of_two(kLeastPower) ? subnormal : normal;
    const unsigned most = saturates ? kOverflow - 1 : kOverflow;
    return (code < most ? code : most) | sign_of(bits) << (kBits - 1);
  }

 private:
  // kCarrier is a float whose last bit is worth one subnormal step of the narrow format. So adding
  // the value to it rounds the value, and leaves the code in the sum's lowest bits.
  static PERMUTED_INLINE unsigned round_subnormal(unsigned size) {
    constexpr unsigned kCarrier = power_of_two(kLeastPower + static_cast<int>(kDropped));
    return same_bits<unsigned>(same_bits<float>(size) + same_bits<float>(kCarrier)) - kCarrier;
  }

  // Adds just under half a step, or exactly half if the kept bits are odd, so that ties go to even.
  static PERMUTED_INLINE unsigned round_normal(unsigned size) {
    const unsigned is_odd = size >> kDropped & 1;
    const unsigned half_step = (1U << (kDropped - 1)) - 1 + is_odd;
    return (size - power_of_two(-kExponentOfOne) + half_step) >> kDropped;
  }
};

// Rounds to odd: the last bit says whether anything was lost. So a second rounding, to a narrower
// format, gives the same result as rounding the original value once.
PERMUTED_INLINE float to_sticky_float(float value) { return value; }
PERMUTED_INLINE float to_sticky_float(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;  // NOLINT(misc-redundant-expression): NaN
  const bool went_outward = value > 0 ? nearest > value : nearest < value;
  return same_bits<float>((same_bits<unsigned>(nearest) - (went_outward ? 1 : 0)) | 1);
}

// Real is float or double, and holds every value of the format.
template <class Machine, Format kFormat, class Real>
PERMUTED_INLINE Real decode(Word bits) {
  const auto low = static_cast<unsigned>(bits);
  if constexpr (kFormat == kFloat64) {
    return same_bits<double>(bits);
  } else if constexpr (kFormat == kFloat32) {
    return same_bits<float>(low);
  } else if constexpr (is_integer(kFormat)) {
    return static_cast<Real>(kFormat == kInt8 ? static_cast<signed char>(low)
                                              : static_cast<int>(low));
  } else if constexpr (Machine::kHasHalves && (kFormat == kFloat16 || kFormat == kE5M2)) {
    return Machine::from_float16(kFormat == kE5M2 ? low << 8 : low);
  } else {
    return Narrow<kFormat>::widen(low);
  }
}

template <class Machine, Format kFormat, class Real>
PERMUTED_INLINE Word encode_integer(Real value, bool saturates) {
  constexpr int kHighest = kFormat == kInt32 ? 0x7FFFFFFF : kFormat == kInt8 ? 127 : 255;
  constexpr int kLowest = kFormat == kUint8 ? 0 : -kHighest - 1;
  constexpr Word kMask = (Word{1} << 8 * bytes_of(kFormat)) - 1;
  constexpr Real kWrapLimit = 0x1p62;
  const Real whole = Machine::nearest_integer(value);
  if (!saturates)
    return whole > -kWrapLimit && whole < kWrapLimit ? static_cast<long long>(whole) & kMask : 0;
  if (whole >= static_cast<Real>(kHighest)) return kHighest;
  return (whole > static_cast<Real>(kLowest) ? static_cast<int>(whole)
          : whole < 0                        ? kLowest
                                             : 0) &
         kMask;
}

// Rounds to nearest even, once. Every NaN becomes the one with all bits set but the sign.
template <class Machine, Format kFormat, bool kSaturates, class Real>
PERMUTED_INLINE Word encode(Real value) {
  [[maybe_unused]] const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
  if constexpr (kFormat == kFloat64) {
    return is_nan ? ~Word{0} >> 1 : same_bits<Word>(static_cast<double>(value));
  } else if constexpr (kFormat == kFloat32) {
    return is_nan ? kFloatNan : same_bits<unsigned>(static_cast<float>(value));
  } else if constexpr (is_integer(kFormat)) {
    return encode_integer<Machine, kFormat>(value, kSaturates);
  } else if constexpr (Machine::kHasHalves && bytes_of(kFormat) == 2) {
    return Machine::template to_half<kFormat == kBfloat16>(to_sticky_float(value));
  } else if constexpr (Machine::kHasFloat8 && bytes_of(kFormat) == 1 && kSaturates) {
    return Machine::template to_float8<kFormat == kE5M2>(to_sticky_float(value));
  } else {
    return Narrow<kFormat>::round(to_sticky_float(value), kSaturates && bytes_of(kFormat) == 1);
  }
}

}  // namespace permuted::numbers
