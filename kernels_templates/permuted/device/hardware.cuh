// The only file that touches the GPU directly. The test emulator supplies a header of the same
// name, so everything built on this one also runs on the host. Nothing here is public.
#pragma once

#define PERMUTED_INLINE __device__ __forceinline__
#define PERMUTED_UNROLL _Pragma("unroll")
#define PERMUTED_NO_UNROLL _Pragma("unroll 1")

// NVRTC lacks __builtin_constant_p. But only a constant may narrow inside braces.
#define PERMUTED_ASSERT_CONSTANT(number, message)                                                 \
  [[maybe_unused]] const auto permuted_probe =                                                    \
      [&](auto permuted_tag) -> decltype(char{(number) * (sizeof(permuted_tag) - sizeof(int))}) { \
    return 0;                                                                                     \
  };                                                                                              \
  static_assert(::permuted::device::hardware::kTakesInt<decltype(permuted_probe)>, message)

namespace permuted::device::hardware {

template <class Function, class = char>
constexpr bool kTakesInt = false;
template <class Function>
constexpr bool kTakesInt<Function, decltype((*static_cast<Function*>(nullptr))(0))> = true;

template <class Triple>
PERMUTED_INLINE unsigned part_of(const Triple& triple, unsigned dimension) {
  return dimension == 0 ? triple.x : dimension == 1 ? triple.y : triple.z;
}
PERMUTED_INLINE unsigned thread_index(unsigned dimension) {
  return part_of<uint3>(threadIdx, dimension);
}
PERMUTED_INLINE unsigned block_index(unsigned dimension) {
  return part_of<uint3>(blockIdx, dimension);
}
PERMUTED_INLINE unsigned block_size(unsigned dimension) {
  return part_of<dim3>(blockDim, dimension);
}
PERMUTED_INLINE unsigned grid_size(unsigned dimension) { return part_of<dim3>(gridDim, dimension); }

PERMUTED_INLINE void block_barrier() { __syncthreads(); }
PERMUTED_INLINE void warp_barrier() { __syncwarp(); }
PERMUTED_INLINE void block_fence() { __threadfence_block(); }
PERMUTED_INLINE void device_fence() { __threadfence(); }

PERMUTED_INLINE unsigned lane_index() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}
PERMUTED_INLINE unsigned ballot(bool vote) { return __ballot_sync(~0U, vote); }
template <class T>
PERMUTED_INLINE T shuffle(T value, unsigned lane) {
  return static_cast<T>(__shfl_sync(~0U, +value, lane));
}

template <class T>
PERMUTED_INLINE T atomic_add(T* address, T value) {
  if constexpr (sizeof(T) == 8 && static_cast<T>(0.5) == 0) {
    using Unsigned = unsigned long long;
    return atomicAdd(reinterpret_cast<Unsigned*>(address), static_cast<Unsigned>(value));
  } else {
    return atomicAdd(address, value);
  }
}

PERMUTED_INLINE void atomic_max(unsigned* address, unsigned value) { atomicMax(address, value); }

PERMUTED_INLINE unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(1024) unsigned char permuted_dynamic_shared[];
  return permuted_dynamic_shared;
}

PERMUTED_INLINE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

template <class T>
PERMUTED_INLINE T load_global(const unsigned char* address) {
  return *reinterpret_cast<const T*>(address);
}

// The same for a further input, which the emulator checks against other bounds.
template <class T>
PERMUTED_INLINE T load_input(const unsigned char* address) {
  return load_global<T>(address);
}

template <class T>
PERMUTED_INLINE T load_written(unsigned char* address) {
  return *reinterpret_cast<T*>(address);
}

// Starts to bring this byte's line into L2.
PERMUTED_INLINE void prefetch(const unsigned char* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The same for a byte of the destination, which the emulator checks.
PERMUTED_INLINE void prefetch_written(const unsigned char* address) { prefetch(address); }

template <class T>
PERMUTED_INLINE void store_global(unsigned char* address, T value) {
  *reinterpret_cast<T*>(address) = value;
}

// Around a plain `if`, the compiler would branch, and move the work for the value into the branch.
// A thread's accesses would then wait for each other. Operand 0 is the condition.
#define PERMUTED_IF(instruction) "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p " instruction "; }"

template <class T>
PERMUTED_INLINE void store_global_if(unsigned condition, unsigned char* address, T value) {
  const auto global = __cvta_generic_to_global(address);
  const unsigned first = value.word[0];
  if constexpr (sizeof(T) == 16) {
    asm volatile(PERMUTED_IF("st.global.v4.u32 [%1], {%2, %3, %4, %5}")::"r"(condition),
                 "l"(global), "r"(first), "r"(value.word[1]), "r"(value.word[2]),
                 "r"(value.word[3]));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile(PERMUTED_IF("st.global.v2.u32 [%1], {%2, %3}")::"r"(condition), "l"(global),
                 "r"(first), "r"(value.word[1]));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile(PERMUTED_IF("st.global.u32 [%1], %2")::"r"(condition), "l"(global), "r"(first));
  } else if constexpr (sizeof(T) == 2) {
    asm volatile(PERMUTED_IF("st.global.u16 [%1], %2")::"r"(condition), "l"(global), "r"(first));
  } else {
    asm volatile(PERMUTED_IF("st.global.u8 [%1], %2")::"r"(condition), "l"(global), "r"(first));
  }
}

// If the condition is false, it gives whatever its registers held. It has no hint to bypass L1,
// which costs an H100 0.05 of copy speed. Nor do stores gain from a hint to evict them early.
template <class T, bool kPrefetches>
PERMUTED_INLINE T load_16_if(unsigned condition, const unsigned char* address) {
  const auto global = __cvta_generic_to_global(address);
  T value;
#define PERMUTED_LOAD(hints)                                                    \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global" hints       \
               ".v4.u32 {%0, %1, %2, %3}, [%5]; }"                              \
               : "=r"(value.word[0]), "=r"(value.word[1]), "=r"(value.word[2]), \
                 "=r"(value.word[3])                                            \
               : "r"(condition), "l"(global))
  if constexpr (kPrefetches && __CUDA_ARCH__ >= 800) {
    PERMUTED_LOAD(".L2::256B");
  } else {
    PERMUTED_LOAD("");
  }
#undef PERMUTED_LOAD
  return value;
}

template <class T>
PERMUTED_INLINE T load_16_or_zeros(unsigned condition, const unsigned char* address) {
  T value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%5]; }"
               : "+r"(value.word[0]), "+r"(value.word[1]), "+r"(value.word[2]), "+r"(value.word[3])
               : "r"(condition), "l"(__cvta_generic_to_global(address)));
  return value;
}

template <bool kPrefetches>
PERMUTED_INLINE void copy_16_async_if(unsigned condition, unsigned char* shared,
                                      const unsigned char* global) {
#if __CUDA_ARCH__ < 800
  if (condition != 0) *reinterpret_cast<uint4*>(shared) = *reinterpret_cast<const uint4*>(global);
#else
  const unsigned address = shared_address(shared);
  if constexpr (kPrefetches) {
    asm volatile(PERMUTED_IF("cp.async.cg.shared.global.L2::256B [%1], [%2], 16")::"r"(condition),
                 "r"(address), "l"(global));
  } else {
    asm volatile(PERMUTED_IF("cp.async.cg.shared.global [%1], [%2], 16")::"r"(condition),
                 "r"(address), "l"(global));
  }
#endif
}
#undef PERMUTED_IF

PERMUTED_INLINE void wait_for_async_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

PERMUTED_INLINE void async_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

PERMUTED_INLINE void mbarrier_init(void* barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(arrivals)
               : "memory");
}

PERMUTED_INLINE void mbarrier_arrive(void* barrier, unsigned expected_bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
      "r"(expected_bytes)
      : "memory");
}

PERMUTED_INLINE void mbarrier_wait(void* barrier, unsigned parity) {
  for (unsigned has_ended = 0; has_ended == 0;) {
    asm volatile(
        "{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;"
        "  selp.u32 %0, 1, 0, ended; }"
        : "=r"(has_ended)
        : "r"(shared_address(barrier)), "r"(parity)
        : "memory");
  }
}

// The rank is part of the instruction's name. Operands 0 to 4 are the coordinates.
#define PERMUTED_FOR_EACH_RANK(copy)                                                      \
  copy(1, "{%0}") copy(2, "{%0, %1}") copy(3, "{%0, %1, %2}") copy(4, "{%0, %1, %2, %3}") \
      copy(5, "{%0, %1, %2, %3, %4}")
#define PERMUTED_TENSOR_OPERANDS \
  "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "l"(map), "r"(shared_address(shared))

// On sm_120 a load into a cluster's memory becomes a call into the driver, which reserves gigabytes
// for it. Compilers for earlier GPUs may not have the other form.
#if __CUDA_ARCH__ >= 1200
#define PERMUTED_LOAD_SPACE "shared::cta"
#else
#define PERMUTED_LOAD_SPACE "shared::cluster"
#endif

template <unsigned kRank>
PERMUTED_INLINE void tensor_load(void* shared, const void* map, void* barrier, const int* at) {
#define PERMUTED_LOAD(rank, coordinates)                                           \
  if constexpr (kRank == (rank))                                                   \
    asm volatile("cp.async.bulk.tensor." #rank "d." PERMUTED_LOAD_SPACE            \
                 ".global.mbarrier::complete_tx::bytes"                            \
                 " [%6], [%5, " coordinates "], [%7];" ::PERMUTED_TENSOR_OPERANDS, \
                 "r"(shared_address(barrier))                                      \
                 : "memory");
  PERMUTED_FOR_EACH_RANK(PERMUTED_LOAD)
#undef PERMUTED_LOAD
#undef PERMUTED_LOAD_SPACE
}

template <unsigned kRank>
PERMUTED_INLINE void tensor_store(const void* map, const void* shared, const int* at) {
#define PERMUTED_STORE(rank, coordinates)                                   \
  if constexpr (kRank == (rank))                                            \
    asm volatile("cp.async.bulk.tensor." #rank                              \
                 "d.global.shared::cta.bulk_group"                          \
                 " [%5, " coordinates "], [%6];" ::PERMUTED_TENSOR_OPERANDS \
                 : "memory");
  PERMUTED_FOR_EACH_RANK(PERMUTED_STORE)
#undef PERMUTED_STORE
}
#undef PERMUTED_TENSOR_OPERANDS
#undef PERMUTED_FOR_EACH_RANK

PERMUTED_INLINE void bulk_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <unsigned kPending, bool kOnlyReads>
PERMUTED_INLINE void bulk_wait() {
  if constexpr (kOnlyReads) {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
  } else {
    asm volatile("cp.async.bulk.wait_group %0;" ::"n"(kPending) : "memory");
  }
}

PERMUTED_INLINE unsigned multiply_high(unsigned a, unsigned b) { return __umulhi(a, b); }

PERMUTED_INLINE unsigned long long multiply_high(unsigned long long a, unsigned long long b) {
  return __umul64hi(a, b);
}

PERMUTED_INLINE unsigned funnel_shift_right(unsigned low, unsigned high, unsigned bits) {
  return __funnelshift_r(low, high, bits);
}

// Each nibble of `choices` numbers one of the eight bytes of high:low.
PERMUTED_INLINE unsigned pick_bytes(unsigned low, unsigned high, unsigned choices) {
  return __byte_perm(low, high, choices);
}

// The bits of `b` where the mask is set, and else those of `a`. With a constant mask, the compiler
// would take two instructions.
PERMUTED_INLINE unsigned select_bits(unsigned a, unsigned b, unsigned mask) {
  asm("lop3.b32 %0, %0, %1, %2, 0xD8;" : "+r"(a) : "r"(b), "r"(mask));
  return a;
}

// Each half of the result is the larger of the same halves of a and b.
PERMUTED_INLINE unsigned larger_halves(unsigned a, unsigned b) {
#if __CUDA_ARCH__ >= 900
  asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return (max(a, b) & 0xFFFF0000) | max(a & 0xFFFF, b & 0xFFFF);
#endif
}

// The Machine of numbers.cuh.
struct Math {
  static constexpr bool kHasHalves = true;
// CUDA 12.0 has the instructions only from sm_90 on.
#if __CUDA_ARCH__ >= 900 || \
    (__CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200)
  static constexpr bool kHasFloat8 = true;
#else
  static constexpr bool kHasFloat8 = false;
#endif

  static PERMUTED_INLINE float fused_multiply_add(float a, float b, float c) {
    return __fmaf_rn(a, b, c);
  }
  static PERMUTED_INLINE double fused_multiply_add(double a, double b, double c) {
    return __fma_rn(a, b, c);
  }
  // Every NaN comes out with all bits set but the sign.
  static PERMUTED_INLINE float multiply(float a, float b) { return __fmul_rn(a, b); }
  static PERMUTED_INLINE double multiply(double a, double b) { return __dmul_rn(a, b); }
  // Beside a NaN, it gives the other number.
  static PERMUTED_INLINE float smaller(float a, float b) { return fminf(a, b); }
  static PERMUTED_INLINE float size_of(float value) { return fabsf(value); }
  static PERMUTED_INLINE double size_of(double value) { return fabs(value); }
  static PERMUTED_INLINE float square_root(float a) { return sqrtf(a); }
  static PERMUTED_INLINE double square_root(double a) { return sqrt(a); }
  static PERMUTED_INLINE float exponential(float a) { return expf(a); }
  static PERMUTED_INLINE double exponential(double a) { return exp(a); }
  static PERMUTED_INLINE float logarithm(float a) { return logf(a); }
  static PERMUTED_INLINE double logarithm(double a) { return log(a); }
  static PERMUTED_INLINE float hyperbolic_tangent(float a) { return tanhf(a); }
  static PERMUTED_INLINE double hyperbolic_tangent(double a) { return tanh(a); }
  static PERMUTED_INLINE float error_function(float a) { return erff(a); }
  static PERMUTED_INLINE double error_function(double a) { return erf(a); }
  static PERMUTED_INLINE float reciprocal_square_root(float a) { return rsqrtf(a); }
  static PERMUTED_INLINE double reciprocal_square_root(double a) { return rsqrt(a); }
  static PERMUTED_INLINE float nearest_integer(float value) { return rintf(value); }
  static PERMUTED_INLINE double nearest_integer(double value) { return rint(value); }
  static PERMUTED_INLINE float toward_zero(float value) { return truncf(value); }
  static PERMUTED_INLINE double toward_zero(double value) { return trunc(value); }

  static PERMUTED_INLINE float from_float16(unsigned short code) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
    return value;
  }

  template <bool kIsBfloat16>
  static PERMUTED_INLINE unsigned to_half(float value) {
    unsigned short code;
    if constexpr (kIsBfloat16) {
#if __CUDA_ARCH__ < 800
      const unsigned bits = __float_as_uint(value);
      const unsigned lowest_kept_bit = bits >> 16 & 1;
      code = isnan(value) ? 0x7FFF : (bits + 0x7FFF + lowest_kept_bit) >> 16;
#else
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(value));
#endif
    } else {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
    }
    return code;
  }

  template <bool kIsBfloat16>
  static PERMUTED_INLINE unsigned to_half_pair(float low, float high) {
#if __CUDA_ARCH__ < 800
    return to_half<kIsBfloat16>(low) | to_half<kIsBfloat16>(high) << 16;
#else
    unsigned pair;
    if constexpr (kIsBfloat16) {
      asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    } else {
      asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    }
    return pair;
#endif
  }

  // The instruction always saturates.
  template <bool kIsE5M2>
  static PERMUTED_INLINE unsigned to_float8_pair(float low, float high) {
    unsigned short pair;
    if constexpr (kIsE5M2) {
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
    } else {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
    }
    return pair;
  }

  static PERMUTED_INLINE unsigned e4m3_pair_to_float16(unsigned short pair) {
    unsigned halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
    return halves;
  }
};

// Keeps the compiler from hoisting work on this value out of a loop, at the cost of registers.
PERMUTED_INLINE unsigned opaque(unsigned value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Tells the compiler of a range that it cannot see.
PERMUTED_INLINE unsigned known_below(unsigned value, unsigned limit) {
  __builtin_assume(value < limit);
  return value;
}

PERMUTED_INLINE unsigned highest_bit(unsigned bits) { return 31 - __clz(bits); }

}  // namespace permuted::device::hardware
