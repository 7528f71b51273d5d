#pragma once

#include <chrono>

#include "core/base/integers.hpp"

namespace permuted {

// Of a pool of workers.
struct PoolLimits {
  int workers = 1;
  int waiting = 1;                   // Jobs.
  std::chrono::milliseconds time{};  // For one job.
};

struct CompileLimits {
  // For permute kernels, and as much again for users' sources.
  PoolLimits pool{.waiting = 4096, .time = std::chrono::seconds(60)};
  Int memory_bytes = 2 * kGiB;
};

}  // namespace permuted
