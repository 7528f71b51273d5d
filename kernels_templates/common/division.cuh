// Division by constants. Left to itself, the compiler spends up to a dozen instructions on one: it
// narrows small numbers to 16 bits, which the GPU lacks, and allows for 32 bits in all others.
// These take one or two.
#pragma once

#include "common/memory.cuh"

namespace permuted::device {

// No index within a tile reaches this.
constexpr U32 kTileIndexLimit = 1U << 19;

struct Division {
  U32 quotient;
  U32 remainder;
};

// The rounded reciprocal is exact while index * kDivisor stays below 2^32.
template <U32 kDivisor>
PERMUTED_INLINE Division divide_in_tile(U32 index) {
  constexpr U64 kOne = U64{1} << 32;
  if constexpr (is_power_of_two(kDivisor) || U64{kDivisor} * kTileIndexLimit > kOne) {
    return {index / kDivisor, index % kDivisor};
  } else {
    hardware::known_below(index, kTileIndexLimit);
    const U32 quotient = hardware::multiply_high(index, static_cast<U32>(kOne / kDivisor + 1));
    return {quotient, index - quotient * kDivisor};
  }
}

// For an index below kLimit. Often that leaves nothing to divide, which the compiler cannot tell.
template <U32 kDivisor, U32 kLimit>
PERMUTED_INLINE Division divide_below(U32 index) {
  return kLimit <= kDivisor ? Division{0, index} : divide_in_tile<kDivisor>(index);
}

// Returns the remainder, and leaves the quotient.
template <U32 kDivisor>
PERMUTED_INLINE U32 take_digit_in_tile(U32& index) {
  const Division parts = divide_in_tile<kDivisor>(index);
  index = parts.quotient;
  return parts.remainder;
}

// The same for any index whose top bit is clear. The divisor is a constant of at most 2^shift, and
// above half of that.
template <class Index>
PERMUTED_INLINE Index take_digit_of_constant(Index& index, Index divisor, Index shift) {
  const Index whole = index;
  if (sizeof(Index) > sizeof(U32) || is_power_of_two(static_cast<U32>(divisor))) {
    index = whole / divisor;
    return whole % divisor;
  }
  const auto reciprocal = static_cast<Index>((U64{1} << (31 + shift)) / divisor + 1);
  index = hardware::multiply_high(whole, reciprocal) >> (shift - 1);
  return whole - index * divisor;
}

// Returns index % extent, and leaves index / extent. The top bit of `index` must be clear.
// core/launch/fast_divisor.hpp makes the magic number and the shift.
template <class Index>
PERMUTED_INLINE Index take_digit_by_magic(Index& index, Index extent, Index magic, Index shift) {
  const Index quotient = (hardware::multiply_high(index, magic) + index) >> shift;
  const Index digit = index - quotient * extent;
  index = quotient;
  return digit;
}

}  // namespace permuted::device
