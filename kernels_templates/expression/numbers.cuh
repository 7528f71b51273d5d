// Casts between number formats, to the bit. Kernels and the CPU path both build this file, so it
// includes nothing, and whoever includes it defines PERMUTED_INLINE.
//
// The parameter `Machine` supplies nearest_integer, and any casts that the hardware has.
#pragma once

namespace permuted::numbers {

// Packs store these numbers, so they must not change. A complex number uses the format of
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
  kInt32,
  kBool,
  kInt16,
  kInt64,
  kUint16,
  kUint32,
  kUint64,
  kE8M0,
  kFormatCount
};

PERMUTED_INLINE constexpr unsigned bytes_of(Format format) {
  if (format == kFloat64 || format == kInt64 || format == kUint64) return 8;
  if (format == kFloat32 || format == kInt32 || format == kUint32) return 4;
  if (format == kFloat16 || format == kBfloat16 || format == kInt16 || format == kUint16) return 2;
  return 1;
}

PERMUTED_INLINE constexpr bool is_integer(Format format) {
  return format >= kUint8 && format <= kUint64;
}

PERMUTED_INLINE constexpr bool is_signed_integer(Format format) {
  return format == kInt8 || format == kInt16 || format == kInt32 || format == kInt64;
}

// Whether too large a value may be clamped. The wider floats always give infinity.
PERMUTED_INLINE constexpr bool can_saturate(Format format) {
  return format >= kE4M3 && format != kBool;
}

// Whether a float cannot hold all of its values.
PERMUTED_INLINE constexpr bool needs_double(Format format) {
  return format != kFloat32 && bytes_of(format) >= 4;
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
    // bfloat16's subnormal numbers are a float's own, so they round as the others do.
    const unsigned code =
        kFormat != kBfloat16 && size < power_of_two(kLeastPower) ? subnormal : normal;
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

// e8m0 is a float's exponent alone. It has no sign and no zero, and 255 is its NaN.
PERMUTED_INLINE float widen_e8m0(unsigned code) {
  constexpr unsigned kLeast = 1U << (kFloatMantissa - 1);
  return same_bits<float>(code == 0xFF ? kFloatNan : code == 0 ? kLeast : code << kFloatMantissa);
}

// As PyTorch rounds: a tie goes up, and so does all between the least value and twice that.
PERMUTED_INLINE unsigned round_to_e8m0(float value, bool saturates) {
  constexpr unsigned kHalfStep = 1U << (kFloatMantissa - 1);
  const unsigned size = without_sign(same_bits<unsigned>(value));
  if (size > kFloatInfinity) return 0xFF;
  const unsigned code = size == kHalfStep ? 0 : (size + kHalfStep) >> kFloatMantissa;
  return saturates && code == 0xFF ? 0xFE : code;
}

// An integer of any format.
struct Whole {
  Word bits;  // In two's complement.
  bool is_negative;
};

PERMUTED_INLINE constexpr Word mask_of(Format format) {
  return ~Word{0} >> (64 - 8 * bytes_of(format));
}

PERMUTED_INLINE constexpr Word highest_of(Format format) {
  return mask_of(format) >> (is_signed_integer(format) ? 1 : 0);
}

PERMUTED_INLINE constexpr long long lowest_of(Format format) {
  return is_signed_integer(format) ? static_cast<long long>(~highest_of(format)) : 0;
}

PERMUTED_INLINE constexpr Whole widen_integer(Format format, Word bits) {
  if (format == kBool) return {bits != 0 ? 1U : 0U, false};
  const bool is_negative = bits > highest_of(format);
  return {is_negative ? bits | ~mask_of(format) : bits, is_negative};
}

PERMUTED_INLINE constexpr Word narrow_integer(Format format, Whole whole, bool saturates) {
  if (format == kBool) return whole.bits != 0 ? 1 : 0;
  if (saturates && whole.is_negative && static_cast<long long>(whole.bits) < lowest_of(format))
    return lowest_of(format) & mask_of(format);
  if (saturates && !whole.is_negative && whole.bits > highest_of(format)) return highest_of(format);
  return whole.bits & mask_of(format);
}

// As to_sticky_float. It keeps at least 43 bits, which is more than a float needs.
PERMUTED_INLINE double to_sticky_double(Whole whole) {
  constexpr Word kLost = (Word{1} << (64 - 53)) - 1;
  Word size = whole.is_negative ? 0 - whole.bits : whole.bits;
  if (size >> 53 != 0 && (size & kLost) != 0) size = (size & ~kLost) | (kLost + 1);
  return whole.is_negative ? -static_cast<double>(size) : static_cast<double>(size);
}

// Real is float or double. It holds every value of the format, but for integers of 64 bits, which
// are rounded.
template <class Machine, Format kFormat, class Real>
PERMUTED_INLINE Real decode(Word bits) {
  const auto low = static_cast<unsigned>(bits);
  if constexpr (kFormat == kFloat64) {
    return same_bits<double>(bits);
  } else if constexpr (kFormat == kFloat32) {
    return same_bits<float>(low);
  } else if constexpr (kFormat == kUint64 || kFormat == kUint32) {
    return static_cast<Real>(bits);
  } else if constexpr (kFormat == kInt64) {
    return static_cast<Real>(static_cast<long long>(bits));
  } else if constexpr (is_integer(kFormat)) {
    return static_cast<Real>(static_cast<int>(widen_integer(kFormat, bits).bits));
  } else if constexpr (kFormat == kE8M0) {
    return widen_e8m0(low);
  } else if constexpr (Machine::kHasHalves && (kFormat == kFloat16 || kFormat == kE5M2)) {
    return Machine::from_float16(kFormat == kE5M2 ? low << 8 : low);
  } else if constexpr (Machine::kHasFloat8 && kFormat == kE4M3) {
    return Machine::from_float16(Machine::e4m3_pair_to_float16(low));
  } else {
    return Narrow<kFormat>::widen(low);
  }
}

// A value that is too large even to wrap becomes 0.
template <Format kFormat, class Real>
PERMUTED_INLINE Word wrap_integer(Real whole) {
  if constexpr (bytes_of(kFormat) < 8) {
    constexpr Real kLimit = 0x1p62;
    return whole > -kLimit && whole < kLimit ? static_cast<long long>(whole) & mask_of(kFormat) : 0;
  } else {
    const Real size = whole < 0 ? -whole : whole;
    const Word bits = size < static_cast<Real>(0x1p64) ? static_cast<Word>(size) : 0;
    return whole < 0 ? 0 - bits : bits;
  }
}

template <Format kFormat, class Real>
PERMUTED_INLINE Word clamp_integer(Real whole) {
  if (whole >= static_cast<Real>(highest_of(kFormat))) return highest_of(kFormat);
  if (whole > static_cast<Real>(lowest_of(kFormat))) {
    if constexpr (highest_of(kFormat) > highest_of(kInt32)) return wrap_integer<kFormat>(whole);
    return static_cast<int>(whole) & mask_of(kFormat);
  }
  return whole < 0 ? static_cast<Word>(lowest_of(kFormat)) & mask_of(kFormat) : 0;
}

// Rounds to nearest even, once. Every NaN becomes the one with all bits set but the sign.
template <class Machine, Format kFormat, bool kSaturates, class Real>
PERMUTED_INLINE Word encode(Real value) {
  [[maybe_unused]] const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
  if constexpr (kFormat == kFloat64) {
    return is_nan ? ~Word{0} >> 1 : same_bits<Word>(static_cast<double>(value));
  } else if constexpr (kFormat == kFloat32) {
    return is_nan ? kFloatNan : same_bits<unsigned>(static_cast<float>(value));
  } else if constexpr (kFormat == kBool) {
    return value != 0 ? 1 : 0;
  } else if constexpr (is_integer(kFormat)) {
    const Real whole = Machine::nearest_integer(value);
    return kSaturates ? clamp_integer<kFormat>(whole) : wrap_integer<kFormat>(whole);
  } else if constexpr (kFormat == kE8M0) {
    return round_to_e8m0(to_sticky_float(value), kSaturates);
  } else if constexpr (Machine::kHasHalves && bytes_of(kFormat) == 2) {
    return Machine::template to_half<kFormat == kBfloat16>(to_sticky_float(value));
  } else if constexpr (Machine::kHasFloat8 && bytes_of(kFormat) == 1 && kSaturates) {
    return Machine::template to_float8_pair<kFormat == kE5M2>(to_sticky_float(value), 0);
  } else {
    return Narrow<kFormat>::round(to_sticky_float(value), kSaturates && bytes_of(kFormat) == 1);
  }
}

// A cast with no arithmetic. No integer passes through a type that cannot hold it.
template <class Machine, Format kFrom, Format kTo, bool kSaturates, class Real>
PERMUTED_INLINE Word cast(Word bits) {
  if constexpr (is_integer(kFrom) && is_integer(kTo)) {
    return narrow_integer(kTo, widen_integer(kFrom, bits), kSaturates);
  } else if constexpr (is_integer(kFrom) && bytes_of(kFrom) == 8 && kTo != kFloat64) {
    return encode<Machine, kTo, kSaturates>(to_sticky_double(widen_integer(kFrom, bits)));
  } else {
    return encode<Machine, kTo, kSaturates>(decode<Machine, kFrom, Real>(bits));
  }
}

// Two neighbours, which GPUs convert in one instruction. The first is in the lower bits.
struct Pair {
  float low;
  float high;
};

template <class Machine, Format kFormat, bool kSaturates>
PERMUTED_INLINE Word encode_pair(Pair values) {
  if constexpr (Machine::kHasFloat8 && (kFormat == kE4M3 || kFormat == kE5M2) && kSaturates) {
    return Machine::template to_float8_pair<kFormat == kE5M2>(values.low, values.high);
  } else if constexpr (Machine::kHasHalves && (kFormat == kFloat16 || kFormat == kBfloat16)) {
    return Machine::template to_half_pair<kFormat == kBfloat16>(values.low, values.high);
  } else {
    return encode<Machine, kFormat, kSaturates>(values.low) |
           encode<Machine, kFormat, kSaturates>(values.high) << 8 * bytes_of(kFormat);
  }
}

// For a format of one byte.
template <class Machine, Format kFormat>
PERMUTED_INLINE Pair decode_pair(unsigned codes) {
  if constexpr (Machine::kHasFloat8 && kFormat == kE4M3) {
    const unsigned halves = Machine::e4m3_pair_to_float16(codes);
    return {Machine::from_float16(halves), Machine::from_float16(halves >> 16)};
  } else {
    return {decode<Machine, kFormat, float>(codes & 0xFF),
            decode<Machine, kFormat, float>(codes >> 8 & 0xFF)};
  }
}

}  // namespace permuted::numbers
