#pragma once

#include "jit/cache/disk_store.hpp"
#include "jit/nvrtc/search.hpp"
#include "jit/requests.hpp"

namespace permuted {

// Answers requests on the calling thread: plan, render, key, disk cache and NVRTC. Daemons and
// other processes may use the same cache directory meanwhile, and only one of them
// compiles each kernel. Safe from any thread; calls block.
//
// The daemon takes the same steps, but waits for each without blocking, and runs NVRTC in workers.
class Jit {
 public:
  struct Settings {
    std::filesystem::path cache_directory;  // If it is empty or unusable, nothing is cached.
    Int max_cache_bytes = kDefaultCacheBytes;
    NvrtcSearch nvrtc = nvrtc_search();
    DiskStore::Warn warn{};
  };

  struct Kernel {
    KernelDesign design;
    internal::Compiled compiled;
    bool was_cached;
  };

  explicit Jit(Settings settings);

  // Unless it may compile, it throws kNotFound for a kernel that is not on the disk.
  Kernel get(const KernelSpec& spec, const Target& target, bool may_compile = true);

  // For a Plan that the caller made.
  Kernel get(const Plan& plan, const Architecture& architecture);

  // As in the RPC, but each request must name an architecture.
  v1::GetKernelResponse get_kernel(const v1::GetKernelRequest& request);
  v1::ExplainResponse explain(const v1::ExplainRequest& request);
  // It is never cached. NVRTC may read any file here, so no key could cover all that it depends on.
  v1::CompileResponse compile(const v1::CompileRequest& request);

  InstalledNvrtc& nvrtc() { return nvrtc_; }
  // Why nothing reaches the disk. Empty if all is well.
  [[nodiscard]] std::string disk_fault() const;

 private:
  bool read(Kernel& kernel);
  void compile_once(Kernel& kernel);
  const internal::CompilerLibrary& library_for(const Architecture& architecture) {
    return nvrtc_.for_architecture(architecture.name).library();
  }
  void keep_on_disk(const Key& key, const internal::Compiled& compiled);
  std::optional<Winner> winner_for(const KernelSpec& spec, const Target& target);

  Settings settings_;
  std::string directory_fault_;
  DiskStore kernels_;
  DiskStore tuning_;
  InstalledNvrtc nvrtc_;
};

}  // namespace permuted
