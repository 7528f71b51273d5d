#pragma once

#include "jit/cache/disk_store.hpp"
#include "jit/kernel_design.hpp"
#include "jit/nvrtc/nvrtc.hpp"

namespace permuted {

// The whole way from a Plan to a cubin, on the calling thread: render, key, disk cache and NVRTC.
// Daemons may use the same cache directory meanwhile. Safe from any thread; calls block.
//
// The daemon takes the same steps, but waits for each without blocking, and runs NVRTC in workers.
class Jit {
 public:
  struct Kernel {
    KernelDesign design;
    internal::Compiled compiled;
    bool was_cached;
  };

  // Throws if there is no NVRTC. With an empty directory, nothing is cached.
  Jit(const std::filesystem::path& cache_directory, Int max_cache_bytes, DiskStore::Warn warn = {});

  Kernel get(const ChosenPlan& chosen, const Architecture& architecture);

 private:
  Nvrtc nvrtc_;
  DiskStore kernels_;
};

}  // namespace permuted
