#pragma once

#include <sys/mman.h>

#include <cstdint>

namespace permuted::python {

// For a result on the host that nothing has touched yet. With small pages, its faults take longer
// than our work. NumPy gives this advice itself, from the same size on, but PyTorch does not.
constexpr std::int64_t kLeastBytesInHugePages = 4 << 20;

inline void prefer_huge_pages(void* fresh, std::int64_t bytes) {
  if (bytes < kLeastBytesInHugePages) return;
  constexpr std::uintptr_t kHugePage = 2 << 20;
  const std::uintptr_t lead = (0 - reinterpret_cast<std::uintptr_t>(fresh)) % kHugePage;
  madvise(static_cast<char*>(fresh) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace permuted::python
