// The built-in kernel that copies pages within one pool, as launches.
#pragma once

#include "built_in/pool_copy.cuh"
#include "core/launch/launch.hpp"
#include "core/lower/canonical.hpp"

namespace permuted {

// There is one for each width of element: 2^entry bytes, up to kChunkBytes.
constexpr std::size_t kPoolCopyEntries = 5;
std::string pool_copy_entry(std::size_t entry);

// For sides that share a pool. A long list takes several launches. Refuses more pages than a
// block's shared memory has bytes.
Launches bind_pool_copy(const Canonical& problem, Int shared_bytes_per_block);

}  // namespace permuted
