// A double cannot hold every integer of 64 bits. So where one is read or written, and the result is
// an integer, arithmetic on whole numbers is done in 128 bits as well.
#pragma once

#include "expression/numbers.cuh"

namespace permuted::numbers {

struct Exact {
  __int128 whole;  // Only if is_whole.
  double real;
  bool is_whole;

  static PERMUTED_INLINE Exact of(double real) {
    const bool is_small = real > -0x1p62 && real < 0x1p62;
    const auto whole = static_cast<long long>(is_small ? real : 0);
    return {whole, real, static_cast<double>(whole) == real};
  }

  static PERMUTED_INLINE Exact of(Whole whole, double real) {
    return {static_cast<__int128>(whole.bits) - (whole.is_negative ? __int128{1} << 64 : 0), real,
            true};
  }

  PERMUTED_INLINE Word narrowed(Format format, bool saturates) const {
    if (saturates && whole > highest_of(format)) return highest_of(format);
    const __int128 kept = saturates && whole < lowest_of(format) ? lowest_of(format) : whole;
    return static_cast<Word>(kept) & mask_of(format);
  }
};

}  // namespace permuted::numbers
