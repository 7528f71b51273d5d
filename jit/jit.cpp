#include "jit/jit.hpp"

namespace permuted {

Jit::Jit(const std::filesystem::path& cache_directory, Int max_cache_bytes, DiskStore::Warn warn)
    : kernels_(cache_directory, EntryKind::kKernel, max_cache_bytes, std::move(warn)) {}

Jit::Kernel Jit::get(const ChosenPlan& chosen, const Architecture& architecture) {
  Kernel kernel{.design = design_kernel(chosen, architecture, nvrtc_.library().identity())};
  const std::optional<std::string> stored = kernels_.read(kernel.design.key);
  kernel.was_cached = stored && kernel.compiled.ParseFromString(*stored);
  if (kernel.was_cached) return kernel;

  kernel.compiled = nvrtc_.compile(kernel.design.compilation);
  kernels_.write(kernel.design.key, kernel.compiled.SerializeAsString());
  kernels_.trim();
  return kernel;
}

}  // namespace permuted
