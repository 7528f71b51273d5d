// The only file that touches the GPU directly. The test emulator supplies a header of the same
// name, so everything built on this one also runs on the host.
#pragma once

#define PERMUTED_INLINE __device__ __forceinline__
#define PERMUTED_KERNEL(threads, blocks_per_sm) \
  extern "C" __global__ __launch_bounds__(threads, blocks_per_sm) void
#define PERMUTED_UNROLL _Pragma("unroll")
#define PERMUTED_NO_UNROLL _Pragma("unroll 1")

namespace permuted::hardware {

PERMUTED_INLINE unsigned thread_index(unsigned dimension) {
  return dimension == 0 ? threadIdx.x : dimension == 1 ? threadIdx.y : threadIdx.z;
}

PERMUTED_INLINE unsigned block_index(unsigned dimension) {
  return dimension == 0 ? blockIdx.x : dimension == 1 ? blockIdx.y : blockIdx.z;
}

PERMUTED_INLINE void block_barrier() { __syncthreads(); }

PERMUTED_INLINE unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(128) unsigned char memory[];
  return memory;
}

template <class T>
PERMUTED_INLINE T load_global(const unsigned char* address) {
  return *reinterpret_cast<const T*>(address);
}

template <class T>
PERMUTED_INLINE void store_global(unsigned char* address, T value) {
  *reinterpret_cast<T*>(address) = value;
}

template <bool kPrefetches>
PERMUTED_INLINE void copy_16_async(unsigned char* shared, const unsigned char* global) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (kPrefetches) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(address), "l"(global));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global));
  }
}

PERMUTED_INLINE void wait_for_async_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

PERMUTED_INLINE unsigned multiply_high(unsigned a, unsigned b) { return __umulhi(a, b); }

PERMUTED_INLINE unsigned long long multiply_high(unsigned long long a, unsigned long long b) {
  return __umul64hi(a, b);
}

PERMUTED_INLINE unsigned funnel_shift_right(unsigned low, unsigned high, unsigned bits) {
  return __funnelshift_r(low, high, bits);
}

}  // namespace permuted::hardware
