// A double cannot hold every integer of 64 bits. So where one is read or written, and the result is
// an integer, arithmetic on whole numbers is done in 128 bits. Kernels and the CPU path both build
// this file.
#pragma once

#include "stages/numbers.cuh"

namespace permuted::numbers {

PERMUTED_INLINE constexpr bool needs_whole_numbers(Format from, Format to) {
  const bool is_from_wide = is_integer(from) && bytes_of(from) == 8;
  return is_integer(to) && to != kBool && (is_from_wide || bytes_of(to) == 8);
}

// A number, which has a value here only if it is whole.
struct MaybeWhole {
  __int128 value;
  bool is_whole;

  // Under this limit, a sum of two products cannot overflow.
  static PERMUTED_INLINE MaybeWhole of(double number) {
    const bool is_small = number > -0x1p62 && number < 0x1p62;
    const auto whole = static_cast<long long>(is_small ? number : 0);
    return {whole, static_cast<double>(whole) == number};
  }

  // An element, as its bits and as they decode.
  static PERMUTED_INLINE MaybeWhole of(Format format, Word bits, double number) {
    if (!is_integer(format)) return of(number);
    const Whole whole = widen_integer(format, bits);
    return {static_cast<__int128>(whole.bits) - (whole.is_negative ? __int128{1} << 64 : 0), true};
  }

  PERMUTED_INLINE MaybeWhole times_plus(MaybeWhole factor, MaybeWhole addend) const {
    return {value * factor.value + addend.value, is_whole && factor.is_whole && addend.is_whole};
  }

  PERMUTED_INLINE Word narrowed(Format format, bool saturates) const {
    if (saturates && value > highest_of(format)) return highest_of(format);
    const __int128 kept = saturates && value < lowest_of(format) ? lowest_of(format) : value;
    return static_cast<Word>(kept) & mask_of(format);
  }
};

}  // namespace permuted::numbers
