// Untyped moves between registers, shared and global memory, and dealing work out to threads.
#pragma once

#include <permuted/device/arrays.cuh>
#include <permuted/device/work_items.cuh>

#include "common/alignment.cuh"

namespace permuted::device {

// Uninterpreted, naturally aligned data that moves in one instruction.
template <U32 kBytes>
struct alignas(kBytes) Bits {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16, "Bits takes 1, 2, 4, 8 or 16 bytes");
  U32 word[kBytes / 4];
};
template <>
struct Bits<1> {
  Byte word[1];
};
template <>
struct Bits<2> {
  U16 word[1];
};

// The widest access to global or shared memory.
constexpr U32 kChunkBytes = 16;
using Chunk = Bits<kChunkBytes>;

// Global memory moves in sectors. Two blocks that write parts of one sector are slow.
constexpr U32 kSectorBytes = 32;

template <U32 kBytes>
PERMUTED_INLINE Bits<kBytes> load_global(const Byte* address) {
  return hardware::load_global<Bits<kBytes>>(address);
}

// From memory that this kernel also writes.
template <U32 kBytes>
PERMUTED_INLINE Bits<kBytes> load_written(Byte* address) {
  return hardware::load_written<Bits<kBytes>>(address);
}

template <U32 kBytes>
PERMUTED_INLINE void store_global(Byte* address, Bits<kBytes> value) {
  hardware::store_global(address, value);
}

// With no branch, so the work for several of these overlaps.
template <U32 kBytes>
PERMUTED_INLINE void store_global_if(bool is_wanted, Byte* address, Bits<kBytes> value) {
  hardware::store_global_if(is_wanted, address, value);
}

// Also with no branch. A chunk that is not wanted holds anything. With kPrefetches, L2 is asked to
// bring in the aligned 256 bytes around it too.
template <bool kPrefetches>
PERMUTED_INLINE Chunk load_chunk_if(bool is_wanted, const Byte* address) {
  return hardware::load_16_if<Chunk, kPrefetches>(is_wanted, address);
}

// Likewise with no branch, so the compiler cannot put off one load until another has arrived.
PERMUTED_INLINE Chunk load_chunk_or_zeros(bool is_wanted, const Byte* address) {
  return hardware::load_16_or_zeros<Chunk>(is_wanted, address);
}

// The block's dynamic shared memory, addressed by byte offset.
namespace shared {

// A constant that is given apart from the offset becomes part of the instruction.
template <U32 kBytes>
PERMUTED_INLINE Bits<kBytes> load(U32 offset, U32 constant = 0) {
  return *reinterpret_cast<const Bits<kBytes>*>(dynamic_memory() + offset + constant);
}

template <U32 kBytes>
PERMUTED_INLINE void store(U32 offset, Bits<kBytes> value) {
  *reinterpret_cast<Bits<kBytes>*>(dynamic_memory() + offset) = value;
}

// Starts to copy one chunk from global memory. It has arrived after wait_for_fetches().
// With kPrefetches, L2 is asked to bring in the aligned 256 bytes around it too.
template <bool kPrefetches>
PERMUTED_INLINE void fetch_chunk_if(bool is_wanted, U32 offset, const Byte* global) {
  hardware::copy_16_async_if<kPrefetches>(is_wanted, dynamic_memory() + offset, global);
}

// Covers this thread's fetches only: other threads need a barrier as well.
PERMUTED_INLINE void wait_for_fetches() { hardware::wait_for_async_copies(); }

}  // namespace shared

template <class T>
PERMUTED_INLINE constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

PERMUTED_INLINE constexpr U32 ceil_div(U32 a, U32 b) { return (a + b - 1) / b; }

// A set of small numbers, with a bit for each.
PERMUTED_INLINE constexpr U32 only_bit(U32 index) { return 1U << index; }
PERMUTED_INLINE constexpr bool has_bit(U32 set, U32 index) { return (set >> index & 1) != 0; }

// Deals the items 0 to kCount - 1 out to the block's threads, and calls visit(item, round).
template <U32 kCount, U32 kThreads, class Visit>
PERMUTED_INLINE void for_each_item(Visit visit) {
  const U32 thread = hardware::known_below(static_cast<U32>(get_local_id(0)), kThreads);
  PERMUTED_UNROLL
  for (U32 round = 0; round < ceil_div(kCount, kThreads); ++round) {
    const U32 item = thread + round * kThreads;
    if ((round + 1) * kThreads <= kCount || item < kCount) visit(item, round);
  }
}

// The same without unrolling, for rare or long work that should not slow the compile.
template <U32 kCount, U32 kThreads, class Visit>
PERMUTED_INLINE void for_each_item_rolled(Visit visit) {
  PERMUTED_NO_UNROLL
  for (U32 item = static_cast<U32>(get_local_id(0)); item < kCount; item += kThreads) visit(item);
}

}  // namespace permuted::device
