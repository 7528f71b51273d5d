// Building 16-byte chunks in registers: from single elements, or from two aligned neighbours.
#pragma once

#include "common/memory.cuh"

namespace permuted::device {

// Where a byte of a vector lies: in which 32-bit word, and from which bit of it.
PERMUTED_INLINE constexpr U32 word_of_byte(U32 byte) { return byte / 4; }
PERMUTED_INLINE constexpr U32 bit_of_byte(U32 byte) { return byte % 4 * 8; }

// The bits of one word of a vector that belong to the vector's bytes from `first_byte` on.
PERMUTED_INLINE constexpr U32 mask_from_byte(U32 word, U32 first_byte) {
  if (first_byte >= word * 4 + 4) return 0;
  return first_byte <= word * 4 ? ~0U : ~0U << bit_of_byte(first_byte);
}

// Joins element_at(0) to element_at(kCount - 1), lowest address first.
template <U32 kElementBytes, U32 kCount, class ElementAt>
PERMUTED_INLINE Bits<kElementBytes * kCount> pack(ElementAt element_at) {
  Bits<kElementBytes * kCount> packed = {};
  PERMUTED_UNROLL
  for (U32 i = 0; i < kCount; ++i) {
    const Bits<kElementBytes> element = element_at(i);
    const U32 byte = i * kElementBytes;
    PERMUTED_UNROLL
    for (U32 w = 0; w < ceil_div(kElementBytes, 4); ++w) {
      packed.word[word_of_byte(byte) + w] += static_cast<U32>(element.word[w]) << bit_of_byte(byte);
    }
  }
  return packed;
}

// The inverse of pack. The index must be a constant, or the words would leave their registers.
template <U32 kElementBytes, U32 kBytes>
PERMUTED_INLINE Bits<kElementBytes> element_of(Bits<kBytes> packed, U32 index) {
  Bits<kElementBytes> element;
  const U32 byte = index * kElementBytes;
  PERMUTED_UNROLL
  for (U32 w = 0; w < ceil_div(kElementBytes, 4); ++w)
    element.word[w] = packed.word[word_of_byte(byte) + w] >> bit_of_byte(byte);
  return element;
}

// Joins element `index` of each row, which holds 2 or 4 elements in a word. The index must be a
// constant. This takes a third of the instructions that the compiler would find.
template <U32 kElementBytes, U32 kRowBytes, U32 kRows>
PERMUTED_INLINE Bits<kElementBytes * kRows> column_of(const Bits<kRowBytes> (&rows)[kRows],
                                                      U32 index) {
  static_assert(kElementBytes < kRowBytes && kRowBytes <= 4 && kElementBytes * kRows % 4 == 0);
  const auto from_two_rows = [&](U32 first, U32 selector) {
    return hardware::pick_bytes(rows[first].word[0], rows[first + 1].word[0], selector);
  };
  const U32 halves = index % 2 == 0 ? 0x5410 : 0x7632;
  return pack<4, kElementBytes * kRows / 4>([&](U32 word) -> Bits<4> {
    if constexpr (kElementBytes == 2) {
      return {{from_two_rows(2 * word, halves)}};
    } else {
      // Two neighbouring columns share this first step.
      const U32 interleaved = index < 2 ? 0x5140 : 0x7362;
      return {{hardware::pick_bytes(from_two_rows(4 * word, interleaved),
                                    from_two_rows(4 * word + 2, interleaved), halves)}};
    }
  });
}

// These two convert between up to 8 bytes and one integer.
template <U32 kBytes>
PERMUTED_INLINE U64 word_of(Bits<kBytes> bits) {
  return bits.word[0] | (kBytes == 8 ? U64{bits.word[kBytes / 8]} << 32 : 0);
}
template <U32 kBytes>
PERMUTED_INLINE Bits<kBytes> bits_of(U64 word) {
  return element_of<kBytes>(Bits<8>{{static_cast<U32>(word), static_cast<U32>(word >> 32)}}, 0);
}

// Bytes `shift` to `shift + 15` of low:high, for a shift below 16 and a multiple of
// kElementBytes. Words are moved by conditional selects, since indexing them at run time would
// send them to local memory.
template <U32 kElementBytes>
PERMUTED_INLINE Chunk realign(Chunk low, Chunk high, U32 shift) {
  U32 word[8] = {low.word[0],  low.word[1],  low.word[2],  low.word[3],
                 high.word[0], high.word[1], high.word[2], high.word[3]};
  PERMUTED_UNROLL
  for (U32 words = 2; words >= 1; --words) {
    const bool move = kElementBytes <= words * 4 && is_odd_multiple(shift, words * 4);
    PERMUTED_UNROLL
    for (U32 i = 0; i < 4 + words; ++i) word[i] = move ? word[i + words] : word[i];
  }
  Chunk chunk;
  PERMUTED_UNROLL
  for (U32 i = 0; i < 4; ++i) {
    chunk.word[i] =
        kElementBytes < 4 ? hardware::funnel_shift_right(word[i], word[i + 1], shift * 8) : word[i];
  }
  return chunk;
}

// The first `count` bytes of `front`, and the rest from `back`.
PERMUTED_INLINE Chunk splice(Chunk front, Chunk back, U32 count) {
  Chunk chunk;
  PERMUTED_UNROLL
  for (U32 i = 0; i < 4; ++i) {
    const U32 from_back = mask_from_byte(i, count);
    chunk.word[i] = (front.word[i] & ~from_back) | (back.word[i] & from_back);
  }
  return chunk;
}

}  // namespace permuted::device
