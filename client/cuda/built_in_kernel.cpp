#include "client/cuda/built_in_kernel.hpp"

#include <fmt/format.h>

#include <map>

#include "client/cuda/cubins.hpp"
#include "client/cuda/loaded_kernel.hpp"
#include "client/cuda/locks.hpp"
#include "core/base/architecture.hpp"
#include "core/launch/pool_copy.hpp"
#include "core/launch/skipped_pages.hpp"

namespace permuted {
namespace {

int attribute_of_device(CUdevice_attribute attribute, int device, int least) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "query the GPU");
  return std::max(value, least);
}

int shared_bytes_per_block(int device) {
  return attribute_of_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device,
                             48 * kKiB);
}

CUkernel load_built_in(const BuiltInImage& image, const std::string& entry, int device) {
  return load_kernel(fmt::format("built-in {}", image.architecture), image.bytes, entry, device);
}

// Each kind of `load` has a table of its own, by entry and device. None is ever freed.
template <class Load>
const auto& loaded_once(std::size_t entry, int device, const Load& load) {
  static auto* const kLoaded = new std::map<std::pair<std::size_t, int>, decltype(load())>;
  {
    const std::shared_lock lock(table_lock());
    if (const auto found = kLoaded->find({entry, device}); found != kLoaded->end())
      return found->second;
  }
  const auto kernel = load();
  const std::lock_guard lock(table_lock());
  return kLoaded->try_emplace({entry, device}, kernel).first->second;
}

std::atomic<std::uint64_t> devices_with_kernels = 0;
std::uint64_t bit_of_device(int device) { return device < 64 ? std::uint64_t{1} << device : 0; }

CUkernel skipped_pages_kernel(int device) {
  return loaded_once(0, device, [&] {
    return load_built_in(built_in_image_for(device), std::string(kSkippedPagesEntry), device);
  });
}

// All are loaded together, so that only a process's first call waits for the GPU.
const std::vector<BuiltInKernel>& built_in_kernels(int device) {
  return loaded_once(0, device, [&] {
    std::vector<BuiltInKernel> kernels;
    kernels.reserve(kBuiltInKinds.size());
    for (std::size_t kind = 0; kind < kBuiltInKinds.size(); ++kind)
      kernels.emplace_back(kind, device, built_in_image_for(device));
    skipped_pages_kernel(device);
    devices_with_kernels |= bit_of_device(device);
    return kernels;
  });
}

}  // namespace

void load_built_in_kernels(int device) { built_in_kernels(device); }

bool has_loaded_built_in_kernels(int device) {
  return (devices_with_kernels & bit_of_device(device)) != 0;
}

void launch_built_in(const Canonical& problem, const Addresses& addresses, int device,
                     CUstream stream) {
  Launch launch = bind_built_in(problem).value();
  const BuiltInKernel& kernel = built_in_kernels(device).at(launch.entry);
  kernel.launch(std::move(launch), addresses, stream);
}

void launch_built_in(const Request& request, const Addresses& addresses, int device,
                     CUstream stream) {
  Work work(request);
  work.take_alignment(addresses);
  launch_built_in(canonicalize(*work.problem()), addresses, device, stream);
}

void copy_within_pool(const Canonical& problem, const Addresses& addresses, int device,
                      CUstream stream) {
  const int shared_bytes = shared_bytes_per_block(device);
  for (const Launch& launch : bind_pool_copy(problem, shared_bytes)) {
    const auto load = [&] {
      CUkernel kernel =
          load_built_in(built_in_image_for(device), pool_copy_entry(launch.entry), device);
      allow_shared_bytes(kernel, device, shared_bytes);
      return kernel;
    };
    enqueue(loaded_once(launch.entry, device, load), device, launch, addresses, stream);
  }
}

void clear_skipped_pages(const Launch& launch, const Addresses& addresses, int device,
                         CUstream stream) {
  enqueue(skipped_pages_kernel(device), device, launch, addresses, stream);
}

const BuiltInImage& built_in_image_for(int device) {
  const int number = parse_architecture(architecture_of(device)).number;
  for (const BuiltInImage& image : built_in_images()) {
    if (runs_on(image.architecture, number) && image.major_version <= driver().version / 1000)
      return image;
  }
  return built_in_images().back();
}

BuiltInKernel::BuiltInKernel(std::size_t kind, int device, const BuiltInImage& image)
    : device_(device),
      kernel_(load_built_in(image, kBuiltInKinds.at(kind).entry, device)),
      resident_blocks_(attribute_of_device(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device, 1) *
                       boxes::kBlocksPerSm) {}

void BuiltInKernel::launch(Launch launch, const Addresses& addresses, CUstream stream) const {
  launch.blocks = std::min(launch.blocks, resident_blocks_);
  enqueue(kernel_, device_, launch, addresses, stream);
}

}  // namespace permuted
