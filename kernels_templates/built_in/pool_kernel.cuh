// Copies pages within one pool, where a page may be both read and written. A block takes a slab:
// the same few columns of every page that is copied. It reads all of them before it writes any, and
// no other block touches those columns.
//
//               slab 0    slab 1
//   page 7    [ a a a a | a a a a ]   -->  shared memory  -->  page 2
//   page 2    [ b b b b | b b b b ]   -->                 -->  page 7
#pragma once

#include "built_in/pool_copy.cuh"
#include "common/memory.cuh"

namespace permuted::device {

PERMUTED_INLINE I64 index_at(const pool_copy::Indices& indices, U64 position) {
  return indices.has_64_bits ? static_cast<const I64*>(indices.memory)[position]
                             : static_cast<const int*>(indices.memory)[position];
}

template <U32 kBytes>
class PoolCopy {
  static constexpr U32 kLoadsInFlight = 4;

 public:
  PERMUTED_INLINE explicit PoolCopy(const pool_copy::Arguments& arguments)
      : arguments_(arguments), thread_(static_cast<U32>(get_local_id(0))) {}

  // Each thread has cells of its own in shared memory, so a slab needs no barrier after it.
  PERMUTED_INLINE void run() const {
    const U64 all_slabs = arguments_.slabs * arguments_.tensor_count;
    for (U64 slab = get_group_id(0); slab < all_slabs; slab += get_num_groups(0)) {
      const U64 column = (slab % arguments_.slabs << arguments_.slab_shift) +
                         thread_ % only_bit(arguments_.slab_shift);
      Byte* start = arguments_.tensors[slab / arguments_.slabs] + offset_of(column);
      const U32 cells = column < arguments_.columns ? arguments_.count << arguments_.slab_shift : 0;
      read(start, cells);
      barrier();
      write(start, cells);
    }
  }

 private:
  PERMUTED_INLINE I64 offset_of(U64 column) const {
    I64 offset = 0;
    PERMUTED_NO_UNROLL
    for (U32 i = 0; i + 1 < arguments_.rank; column /= arguments_.axes[i++].extent)
      offset += static_cast<I64>(column % arguments_.axes[i].extent) * arguments_.axes[i].stride;
    return offset + static_cast<I64>(column) * arguments_.axes[arguments_.rank - 1].stride;
  }

  // Negative if the index is out of range.
  PERMUTED_INLINE I64 page_for(const pool_copy::Indices& indices, U32 cell) const {
    const I64 page = index_at(indices, cell >> arguments_.slab_shift);
    return page < arguments_.pool_pages ? page : -1;
  }

  PERMUTED_INLINE void read(Byte* start, U32 cells) const {
    for (U32 first = thread_; first < cells; first += kLoadsInFlight * pool_copy::kThreads) {
      Bits<kBytes> elements[kLoadsInFlight] = {};
      PERMUTED_UNROLL
      for (U32 i = 0; i < kLoadsInFlight; ++i) {
        const U32 cell = first + i * pool_copy::kThreads;
        const I64 page = cell < cells ? page_for(arguments_.from, cell) : -1;
        if (page >= 0) elements[i] = load_written<kBytes>(start + page * arguments_.page_stride);
      }
      PERMUTED_UNROLL
      for (U32 i = 0; i < kLoadsInFlight; ++i) {
        const U32 cell = first + i * pool_copy::kThreads;
        if (cell < cells) shared::store(cell * kBytes, elements[i]);
      }
    }
  }

  PERMUTED_INLINE void write(Byte* start, U32 cells) const {
    for (U32 cell = thread_; cell < cells; cell += pool_copy::kThreads) {
      const I64 page = page_for(arguments_.to, cell);
      if (page >= 0 && page_for(arguments_.from, cell) >= 0)
        store_global(start + page * arguments_.page_stride, shared::load<kBytes>(cell * kBytes));
    }
  }

  const pool_copy::Arguments& arguments_;
  const U32 thread_;
};

}  // namespace permuted::device
