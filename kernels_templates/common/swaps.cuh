// Transposing narrow elements within a thread's registers.
#pragma once

#include "common/memory.cuh"

namespace permuted::device {

// Takes a thread's registers as one string of bits, and swaps two bits of the positions in it. The
// lowest five bits of a position count within a word.
template <U32 kLow, U32 kHigh>
struct Swap {
  static_assert(kLow < kHigh);

  template <U32 kWords>
  static PERMUTED_INLINE void apply(U32 (&words)[kWords]) {
    PERMUTED_UNROLL
    for (U32 i = 0; i < kWords; ++i) {
      if constexpr (kHigh < 5) {
        constexpr U32 kDistance = only_bit(kHigh) - only_bit(kLow);
        const U32 changes = (words[i] >> kDistance ^ words[i]) & where(kLow) & ~where(kHigh);
        words[i] ^= changes | changes << kDistance;
      } else if constexpr (kLow < 5) {
        if (!has_bit(i, kHigh - 5)) trade(words[i], words[i + only_bit(kHigh - 5)]);
      } else if (has_bit(i, kLow - 5) && !has_bit(i, kHigh - 5)) {
        const U32 word = words[i];
        U32& other = words[i - only_bit(kLow - 5) + only_bit(kHigh - 5)];
        words[i] = other;
        other = word;
      }
    }
  }

 private:
  // The places of a word whose position has this bit set.
  static PERMUTED_INLINE constexpr U32 where(U32 bit) {
    return bit == 2 ? 0xF0F0F0F0 : bit == 3 ? 0xFF00FF00 : 0xFFFF0000;
  }

  static PERMUTED_INLINE void trade(U32& first, U32& second) {
    const U32 a = first;
    const U32 b = second;
    if constexpr (kLow == 2) {
      first = hardware::select_bits(a, b << 4, where(kLow));
      second = hardware::select_bits(a >> 4, b, where(kLow));
    } else {
      first = hardware::pick_bytes(a, b, kLow == 3 ? 0x6240 : 0x5410);
      second = hardware::pick_bytes(a, b, kLow == 3 ? 0x7351 : 0x7632);
    }
  }
};

template <class... Steps>
struct Swaps {
  template <U32 kWords>
  static PERMUTED_INLINE void apply([[maybe_unused]] U32 (&words)[kWords]) {
    (Steps::apply(words), ...);
  }
};

}  // namespace permuted::device
