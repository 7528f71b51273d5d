// The Tensor Memory Accelerator, on sm_90 and later. One thread starts each copy.
//
//   load:   barrier.init(), barrier(); then arrive_and_expect(bytes), load(..); all wait(phase)
//   store:  all write, fence(), barrier(); then store(..), commit_stores(), wait_for_store_reads()
#pragma once

#include <permuted/device/types.cuh>

namespace permuted::device::tma {

// Take it as `const __grid_constant__ TensorMap`. Without that qualifier the kernel still compiles,
// but TMA is handed a private copy that it cannot use.
struct alignas(128) TensorMap {
  Byte opaque[128];
};

// Orders this thread's accesses to shared memory before later copies. It belongs between writes and
// a store, and between reads and the next load into that buffer.
PERMUTED_INLINE void fence() { hardware::async_fence(); }

// Lives in shared memory. A phase ends when all have arrived, and all expected bytes too.
class Barrier {
 public:
  // For one thread. The others need a barrier() before they use it.
  PERMUTED_INLINE void init(U32 arrivals = 1) {
    hardware::mbarrier_init(&state_, arrivals);
    fence();
  }

  // `bytes` counts whole boxes, also at a tensor's edge.
  PERMUTED_INLINE void arrive_and_expect(U32 bytes) { hardware::mbarrier_arrive(&state_, bytes); }
  PERMUTED_INLINE void arrive() { arrive_and_expect(0); }

  // Waits for the end of a phase. They are numbered from 0.
  PERMUTED_INLINE void wait(U32 phase) { hardware::mbarrier_wait(&state_, phase % 2); }

 private:
  template <class... Coordinates>
  friend PERMUTED_INLINE void load(void*, const TensorMap&, Barrier&, Coordinates...);

  U64 state_;
};

template <class... Coordinates>
constexpr bool kAreCoordinates = sizeof...(Coordinates) >= 1 && sizeof...(Coordinates) <= 5 &&
                                 (detail::kIsInteger<Coordinates> && ...);

// Starts to load one box. Coordinates are innermost first, and the first must lie on a multiple of
// 16 bytes. `shared` is aligned to 128 bytes, or to 8 rows of a swizzle.
template <class... Coordinates>
PERMUTED_INLINE void load(void* shared, const TensorMap& map, Barrier& barrier, Coordinates... at) {
  static_assert(kAreCoordinates<Coordinates...>, "tma::load takes 1 to 5 integer coordinates");
  if constexpr (kAreCoordinates<Coordinates...>) {
    const int coordinates[5] = {static_cast<int>(at)...};
    hardware::tensor_load<sizeof...(at)>(shared, &map, &barrier.state_, coordinates);
  }
}

// Starts to store one box. Coordinates may not be negative. Rows are clipped in units of 16 bytes,
// so a row that ends inside one has the rest of that unit overwritten.
template <class... Coordinates>
PERMUTED_INLINE void store(const TensorMap& map, const void* shared, Coordinates... at) {
  static_assert(kAreCoordinates<Coordinates...>, "tma::store takes 1 to 5 integer coordinates");
  if constexpr (kAreCoordinates<Coordinates...>) {
    const int coordinates[5] = {static_cast<int>(at)...};
    hardware::tensor_store<sizeof...(at)>(&map, shared, coordinates);
  }
}

// Closes a group of this thread's stores.
PERMUTED_INLINE void commit_stores() { hardware::bulk_commit(); }

// Waits until all but the latest kPending groups have left shared memory. That must come before
// their buffers are used again, and before the block ends.
template <U32 kPending = 0>
PERMUTED_INLINE void wait_for_store_reads() {
  hardware::bulk_wait<kPending, true>();
}

// Waits until they have reached global memory, too.
template <U32 kPending = 0>
PERMUTED_INLINE void wait_for_stores() {
  hardware::bulk_wait<kPending, false>();
}

}  // namespace permuted::device::tma
