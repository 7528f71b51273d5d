// Stands in for the header of this name in kernels_templates/ when the host compiler builds a
// kernel.
#pragma once

#include "../../../runtime.hpp"
#include "expression/host_math.cuh"

#define PERMUTED_INLINE inline
#define PERMUTED_UNROLL
#define PERMUTED_NO_UNROLL
#define PERMUTED_ASSERT_CONSTANT(number, message) \
  static_assert(__builtin_constant_p(number), message)

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
// Blocks run one after another.
#define __shared__ static

namespace permuted::device::hardware {

using emulator::async_fence;
using emulator::block_barrier;
using emulator::block_index;
using emulator::block_size;
using emulator::bulk_commit;
using emulator::grid_size;
using emulator::lane_index;
using emulator::mbarrier_arrive;
using emulator::mbarrier_init;
using emulator::mbarrier_wait;
using emulator::thread_index;

// Writes are seen at once and in order. A fence is where a kernel may spin, so others get a turn.
inline void block_fence() { emulator::yield(); }
inline void device_fence() { emulator::yield(); }

inline unsigned ballot(bool vote) {
  unsigned long long votes[32];
  emulator::exchange_in_warp(vote ? 1 : 0, votes);
  unsigned mask = 0;
  for (unsigned lane = 0; lane < 32; ++lane) mask |= votes[lane] << lane;
  return mask;
}

inline void warp_barrier() { ballot(true); }

template <class T>
T shuffle(T value, unsigned lane) {
  unsigned long long bits = 0;
  unsigned long long all[32];
  __builtin_memcpy(&bits, &value, sizeof value);
  emulator::exchange_in_warp(bits, all);
  __builtin_memcpy(&value, &all[lane % 32], sizeof value);
  return value;
}

template <class T>
T atomic_add(T* address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}

inline void atomic_max(unsigned* address, unsigned value) {
  if (*address < value) *address = value;
}

inline unsigned char* dynamic_shared_memory() { return emulator::shared_memory(); }

template <class T>
T load_global(const unsigned char* address) {
  T value;
  emulator::read_global(&value, address, sizeof value);
  return value;
}

template <class T>
T load_input(const unsigned char* address) {
  T value;
  emulator::read_input(&value, address, sizeof value);
  return value;
}

template <class T>
T load_written(unsigned char* address) {
  T value;
  emulator::read_written(&value, address, sizeof value);
  return value;
}

inline void prefetch(const unsigned char*) {}

inline void prefetch_written(const unsigned char* address) {
  unsigned char byte = 0;
  emulator::read_written(&byte, address, 1);
}

template <class T>
void store_global(unsigned char* address, T value) {
  emulator::write_global(address, &value, sizeof value);
}

template <class T>
void store_global_if(unsigned condition, unsigned char* address, T value) {
  if (condition != 0) store_global(address, value);
}

template <class T, bool kPrefetches>
T load_16_if(unsigned condition, const unsigned char* address) {
  constexpr unsigned kRubbish = 0xBAADF00D;
  return condition != 0 ? load_global<T>(address) : T{{kRubbish, kRubbish, kRubbish, kRubbish}};
}

template <class T>
T load_16_or_zeros(unsigned condition, const unsigned char* address) {
  return condition != 0 ? load_global<T>(address) : T{};
}

template <bool kPrefetches>
void copy_16_async_if(unsigned condition, unsigned char* shared, const unsigned char* global) {
  if (condition != 0) emulator::start_async_copy(shared, global);
}
inline void wait_for_async_copies() { emulator::finish_async_copies(); }

template <unsigned kRank>
void tensor_load(void* shared, const void* map, void* barrier, const int* at) {
  emulator::tensor_load(shared, map, barrier, at, kRank);
}
template <unsigned kRank>
void tensor_store(const void* map, const void* shared, const int* at) {
  emulator::tensor_store(map, shared, at, kRank);
}
template <unsigned kPending, bool kOnlyReads>
void bulk_wait() {
  emulator::bulk_wait(kPending);
}

inline unsigned multiply_high(unsigned a, unsigned b) {
  return static_cast<unsigned>(static_cast<unsigned long long>(a) * b >> 32);
}
inline unsigned long long multiply_high(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<__uint128_t>(a) * b >> 64);
}
inline unsigned funnel_shift_right(unsigned low, unsigned high, unsigned bits) {
  return static_cast<unsigned>((static_cast<unsigned long long>(high) << 32 | low) >> (bits % 32));
}

inline unsigned pick_bytes(unsigned low, unsigned high, unsigned choices) {
  const unsigned long long both = static_cast<unsigned long long>(high) << 32 | low;
  unsigned picked = 0;
  for (unsigned i = 0; i < 4; ++i) picked |= (both >> (choices >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return picked;
}
inline unsigned select_bits(unsigned a, unsigned b, unsigned mask) {
  return (a & ~mask) | (b & mask);
}
inline unsigned larger_halves(unsigned a, unsigned b) {
  return ((a < b ? b : a) & 0xFFFF0000) | ((a << 16 < b << 16 ? b : a) & 0xFFFF);
}

using Math = numbers::HostMath;

inline unsigned opaque(unsigned value) { return value; }
inline unsigned known_below(unsigned value, unsigned limit) {
  if (value >= limit) __builtin_trap();
  return value;
}
inline unsigned highest_bit(unsigned bits) { return 31 - __builtin_clz(bits); }

}  // namespace permuted::device::hardware
