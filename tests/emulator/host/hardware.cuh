// Stands in for kernels_templates/device/hardware.cuh when the host compiler builds a kernel.
#pragma once

#include "../runtime.hpp"

#define PERMUTED_INLINE inline
#define PERMUTED_KERNEL(threads, blocks_per_sm) void
#define PERMUTED_UNROLL
#define PERMUTED_NO_UNROLL

namespace permuted::hardware {

inline unsigned thread_index(unsigned dimension) { return emulator::thread_index(dimension); }
inline unsigned block_index(unsigned dimension) { return emulator::block_index(dimension); }
inline void block_barrier() { emulator::block_barrier(); }
inline unsigned char* dynamic_shared_memory() { return emulator::shared_memory(); }

template <class T>
T load_global(const unsigned char* address) {
  T value;
  emulator::read_global(&value, address, sizeof value);
  return value;
}

template <class T>
void store_global(unsigned char* address, T value) {
  emulator::write_global(address, &value, sizeof value);
}

template <bool kPrefetches>
void copy_16_async(unsigned char* shared, const unsigned char* global) {
  emulator::start_async_copy(shared, global);
}
inline void wait_for_async_copies() { emulator::finish_async_copies(); }

inline unsigned multiply_high(unsigned a, unsigned b) {
  return static_cast<unsigned>(static_cast<unsigned long long>(a) * b >> 32);
}
inline unsigned long long multiply_high(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<__uint128_t>(a) * b >> 64);
}
inline unsigned funnel_shift_right(unsigned low, unsigned high, unsigned bits) {
  return static_cast<unsigned>((static_cast<unsigned long long>(high) << 32 | low) >> (bits % 32));
}

}  // namespace permuted::hardware
