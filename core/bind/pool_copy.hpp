// The built-in kernel that copies pages within one pool, as launches.
#pragma once

#include <vector>

#include "built_in/pool_copy.cuh"
#include "core/lower/canonical.hpp"

namespace permuted {

// There is one for each power of two up to kChunkBytes.
std::string pool_copy_entry(Int element_bytes);

struct PoolCopy {
  Int element_bytes;
  std::uint32_t blocks;
  std::uint32_t shared_bytes;
  pool_copy::Arguments arguments;
};

// For pointers that share a pool, and are as aligned as the problem says. A long list takes several
// launches. Refuses more pages than a block's shared memory has bytes.
std::vector<PoolCopy> bind_pool_copy(const Canonical& problem, const Pointers& pointers,
                                     Int shared_bytes_per_block);

}  // namespace permuted
