#include "client/cuda/built_in_kernel.hpp"

#include <fmt/format.h>

#include <map>

#include "client/cuda/contexts.hpp"
#include "client/cuda/cubins.hpp"
#include "client/cuda/locks.hpp"
#include "core/base/architecture.hpp"
#include "core/bind/addresses.hpp"
#include "core/bind/pool_copy.hpp"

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

CUkernel pool_copy_kernel(Int element_bytes, int device) {
  static auto* const kLoaded = new std::map<std::pair<Int, int>, CUkernel>;
  {
    const std::shared_lock lock(table_lock());
    if (const auto found = kLoaded->find({element_bytes, device}); found != kLoaded->end())
      return found->second;
  }
  CUkernel kernel =
      load_built_in(built_in_image_for(device), pool_copy_entry(element_bytes), device);
  allow_shared_bytes(kernel, device, shared_bytes_per_block(device));
  const std::lock_guard lock(table_lock());
  return (*kLoaded)[{element_bytes, device}] = kernel;
}

}  // namespace

void copy_within_pool(Problem problem, const Pointers& pointers, int device, CUstream stream) {
  take_alignment(problem, pointers);
  for (PoolCopy& launch :
       bind_pool_copy(canonicalize(problem), pointers, shared_bytes_per_block(device))) {
    const ContextScope scope({device, stream, launch.arguments.tensors[0]});
    void* argument = &launch.arguments;
    check(driver().cuLaunchKernel(
              reinterpret_cast<CUfunction>(pool_copy_kernel(launch.element_bytes, device)),
              launch.blocks, 1, 1, pool_copy::kThreads, 1, 1, launch.shared_bytes, stream,
              &argument, nullptr),
          "launch the kernel");
  }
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

void BuiltInKernel::launch(const BuiltInBinding& binding, const Pointers& pointers,
                           CUstream stream) const {
  const ContextScope scope({device_, stream, pointers.destination});
  std::array<const void*, 3> arguments{&pointers.source, &pointers.destination, &binding.geometry};
  check(driver().cuLaunchKernel(reinterpret_cast<CUfunction>(kernel_),
                                std::min(binding.max_blocks, resident_blocks_), 1, 1,
                                boxes::kThreads, 1, 1, binding.shared_bytes, stream,
                                const_cast<void**>(arguments.data()), nullptr),
        "launch the kernel");
}

}  // namespace permuted
