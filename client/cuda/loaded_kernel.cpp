#include "client/cuda/loaded_kernel.hpp"

#include <array>

#include "client/cuda/contexts.hpp"
#include "client/cuda/cubins.hpp"
#include "client/cuda/tensor_map.hpp"
#include "proto/wire/kernel_config.hpp"

namespace permuted {

// To use more dynamic shared memory than this, a kernel's limit must be raised first.
constexpr Int kDefaultSharedLimit = 48 * kKiB;

void enqueue(CUkernel kernel, int device, const Launch& launch, const Addresses& addresses,
             CUstream stream) {
  const ContextScope scope({device, stream, addresses.any()});
  Arguments arguments(launch, addresses);
  std::array<TensorMap, kSides> maps;
  for (const auto& [side, offset, map] : launch.maps) {
    maps.at(side) = encode_at(map, static_cast<const std::byte*>(addresses[side]) + offset, device);
    arguments.add(&maps[side]);
  }
  check(driver().cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), launch.blocks, 1, 1,
                                launch.threads, 1, 1, launch.shared_bytes, stream,
                                arguments.list().data(), nullptr),
        "launch the kernel");
}

LoadedKernel::LoadedKernel(const v1::Kernel& kernel, int device)
    : LoadedKernel(kernel, from_wire(kernel.recipe()), permuted::bind, device) {}

LoadedKernel::LoadedKernel(const v1::Kernel& kernel, KernelConfig config, Binder binder, int device)
    : config_(std::move(config)), binder_(binder), device_(device) {
  for (const std::string& entry :
       config_.passes.empty() ? std::vector{config_.entry} : config_.passes)
    entries_.push_back(load_kernel(kernel.key(), kernel.cubin(), entry, device));
  if (config_.shared_bytes > kDefaultSharedLimit)
    allow_shared_bytes(entries_[0], device, static_cast<int>(config_.shared_bytes));
}

void LoadedKernel::launch(const Launches& launches, const Addresses& addresses,
                          CUstream stream) const {
  for (const Launch& each : launches)
    enqueue(entries_.at(each.entry), device_, each, addresses, stream);
}

}  // namespace permuted
