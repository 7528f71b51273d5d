#pragma once

#include <chrono>

#include "core/integers.hpp"

namespace permuted {

struct CompileLimits {
  int workers = 1;  // For permute kernels, and as many again for users' sources.
  std::chrono::seconds time{60};
  Int memory_bytes = 2 * kGiB;
};

}  // namespace permuted
