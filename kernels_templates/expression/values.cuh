// The values of an expression's nodes, and the two conversions between them. Kernels and the CPU
// path both build this file.
//
// Each value has a Format. Arithmetic is done in float32, float64, int64, uint64 or kExact. A value
// of any other format is only bits, which can be selected, widened or stored.
#pragma once

#include "expression/exact.cuh"

namespace permuted::numbers {

constexpr Format kExact = kFormatCount;  // No tensor has it.

template <Format kFormat>
PERMUTED_INLINE auto from_bits(Word bits) {
  if constexpr (kFormat == kFloat32) {
    return same_bits<float>(static_cast<unsigned>(bits));
  } else if constexpr (kFormat == kFloat64) {
    return same_bits<double>(bits);
  } else if constexpr (kFormat == kInt64) {
    return static_cast<long long>(bits);
  } else if constexpr (kFormat == kUint64) {
    return bits;
  } else {
    return static_cast<unsigned>(bits);
  }
}

PERMUTED_INLINE Word to_bits(float value) { return same_bits<unsigned>(value); }
PERMUTED_INLINE Word to_bits(double value) { return same_bits<Word>(value); }
template <class Integer>
PERMUTED_INLINE Word to_bits(Integer value) {
  return static_cast<Word>(value);
}

// To a format of arithmetic. A NaN may have any bits afterwards.
template <class Machine, Format kFrom, Format kTo, class Value>
PERMUTED_INLINE auto widen(Value value) {
  const Word bits = to_bits(value);
  if constexpr (kTo == kExact) {
    const auto real = decode<Machine, kFrom, double>(bits);
    return is_integer(kFrom) ? Exact::of(widen_integer(kFrom, bits), real) : Exact::of(real);
  } else if constexpr (is_integer(kTo)) {
    return from_bits<kTo>(widen_integer(kFrom, bits).bits);
  } else {
    return decode<Machine, kFrom, decltype(from_bits<kTo>(0))>(bits);
  }
}

// From a format of arithmetic, as encode() rounds.
template <class Machine, Format kFrom, Format kTo, bool kSaturates, class Value>
PERMUTED_INLINE auto round(Value value) {
  if constexpr (kFrom == kExact) {
    // The whole number may have wrapped, which changes only where it would saturate.
    const bool is_huge = kSaturates && (value.real > 0x1p100 || value.real < -0x1p100);
    return from_bits<kTo>(value.is_whole && !is_huge
                              ? value.narrowed(kTo, kSaturates)
                              : encode<Machine, kTo, kSaturates>(value.real));
  } else if constexpr (is_integer(kFrom)) {
    return from_bits<kTo>(cast<Machine, kFrom, kTo, kSaturates, double>(to_bits(value)));
  } else {
    return from_bits<kTo>(encode<Machine, kTo, kSaturates>(value));
  }
}

}  // namespace permuted::numbers
