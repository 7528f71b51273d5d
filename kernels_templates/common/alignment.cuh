// Arithmetic on the low bits of addresses. Each function takes any number whose low bits are those
// of an address, and each unit is a power of two.
#pragma once

#include <permuted/device/types.cuh>

namespace permuted::device {

PERMUTED_INLINE constexpr bool is_power_of_two(U32 value) {
  return value != 0 && (value & (value - 1)) == 0;
}

// How far the address lies past the last boundary.
template <U32 kUnitBytes>
PERMUTED_INLINE constexpr U32 bytes_past_aligned(U32 address) {
  static_assert(is_power_of_two(kUnitBytes));
  return address % kUnitBytes;
}

// How far it is to the next boundary. Zero if the address is aligned.
template <U32 kUnitBytes>
PERMUTED_INLINE constexpr U32 bytes_until_aligned(U32 address) {
  return bytes_past_aligned<kUnitBytes>(0U - address);
}

// Whether `address`, which must be a multiple of `bytes`, is not a multiple of 2 * `bytes`.
PERMUTED_INLINE constexpr bool is_odd_multiple(U32 address, U32 bytes) {
  return (address & bytes) != 0;
}

}  // namespace permuted::device
