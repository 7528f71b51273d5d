#pragma once

#include <bit>
#include <limits>

#include "core/base/integers.hpp"

namespace permuted {

// Granlund and Montgomery: n / divisor = (high half of n * magic + n) >> shift, for any n whose top
// bit is clear. Wide has twice the bits of Word.
template <class Word, class Wide>
struct FastDivisor {
  explicit FastDivisor(Int divisor)
      : shift(std::bit_width(static_cast<Word>(divisor - 1))),
        magic((((Wide{1} << shift) - divisor) << std::numeric_limits<Word>::digits) / divisor + 1) {
  }

  Word shift;
  Word magic;
};

}  // namespace permuted
