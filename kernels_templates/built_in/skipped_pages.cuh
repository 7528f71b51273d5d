// The argument of the kernel that zeroes the skipped pages of a dense result. The host builds this
// file too.
#pragma once

#include "built_in/pool_copy.cuh"

namespace permuted::skipped_pages {

constexpr unsigned kThreads = 256;
constexpr unsigned kPartThreads = 32;
constexpr unsigned kPartBytes = 32 * 1024;

// The result is (runs, count, run_bytes). Each page is cut into parts.
struct Arguments {
  unsigned char* result;
  pool_copy::Indices indices;
  long long source_pages;
  unsigned long long count;
  unsigned long long run_bytes;
  unsigned long long page_bytes;
  unsigned long long parts;
};

}  // namespace permuted::skipped_pages
