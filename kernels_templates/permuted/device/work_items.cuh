// Where a thread is in its launch, and how it waits for others. A work-item is a thread, and a
// group a block. A dimension above 2 has the id 0 and the size 1.
#pragma once

#include <permuted/device/types.cuh>

namespace permuted::device {

// Each takes any integer, and is I64(dimension).
#define PERMUTED_BY_DIMENSION(name, beyond, value)                                               \
  template <class Dimension>                                                                     \
  PERMUTED_INLINE I64 name(Dimension dimension) {                                                \
    static_assert(detail::kIsInteger<Dimension>, #name " takes an integer dimension");           \
    const auto d = static_cast<U32>(dimension);                                                  \
    return static_cast<U64>(dimension) < 3 ? static_cast<I64>(value) : static_cast<I64>(beyond); \
  }
PERMUTED_BY_DIMENSION(get_local_id, 0, hardware::thread_index(d))
PERMUTED_BY_DIMENSION(get_group_id, 0, hardware::block_index(d))
PERMUTED_BY_DIMENSION(get_local_size, 1, hardware::block_size(d))
PERMUTED_BY_DIMENSION(get_num_groups, 1, hardware::grid_size(d))
PERMUTED_BY_DIMENSION(get_global_id, 0, get_group_id(d) * get_local_size(d) + get_local_id(d))
PERMUTED_BY_DIMENSION(get_global_size, 1, get_num_groups(d) * get_local_size(d))
#undef PERMUTED_BY_DIMENSION

// CUDA does not record a launch's rank, so trailing dimensions of size 1 do not count.
PERMUTED_INLINE U32 get_work_dim() {
  return get_global_size(2) > 1 ? 3 : get_global_size(1) > 1 ? 2 : 1;
}

// Whose view of memory a fence orders: the group's, or the whole device's.
enum MemoryFence : U32 { kLocalMemFence = 0, kGlobalMemFence = 1 };

// Others see this thread's earlier writes before its later ones. It waits for no one.
template <class Flag>
PERMUTED_INLINE void mem_fence(Flag flag) {
  static_assert(detail::kIsSame<Flag, MemoryFence> || detail::kIsInteger<Flag>,
                "mem_fence takes kLocalMemFence or kGlobalMemFence");
  if (static_cast<U32>(flag) == kLocalMemFence) {
    hardware::block_fence();
  } else {
    hardware::device_fence();
  }
}

// Waits for every thread of the group, which then all see each other's earlier writes. On CUDA that
// covers shared and global memory alike, so the flag changes nothing.
template <class Flag = MemoryFence>
PERMUTED_INLINE void barrier(Flag /*flag*/ = kGlobalMemFence) {
  static_assert(detail::kIsSame<Flag, MemoryFence> || detail::kIsInteger<Flag>,
                "barrier takes nothing, kLocalMemFence or kGlobalMemFence");
  hardware::block_barrier();
}

// The same for the 32 lanes of a warp.
PERMUTED_INLINE void wavebarrier() { hardware::warp_barrier(); }

}  // namespace permuted::device
