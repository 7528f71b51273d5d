#include "client/loaded_kernel.hpp"

#include <array>

#include "client/cubins.hpp"
#include "client/tensor_map.hpp"
#include "client/wire.hpp"
#include "core/arguments.hpp"

namespace permuted {

// More needs the kernel's explicit consent.
constexpr Int kDefaultSharedLimit = 48 * kKiB;

LoadedKernel::LoadedKernel(const v1::Kernel& kernel, int device)
    : recipe_(from_wire(kernel.recipe())), device_(device) {
  const DeviceScope scope(device);
  kernel_ = load_kernel(kernel.key(), kernel.cubin(), recipe_.entry);
  if (recipe_.shared_bytes > kDefaultSharedLimit)
    allow_shared_bytes(kernel_, device, static_cast<int>(recipe_.shared_bytes));
}

void LoadedKernel::launch(const Binding& binding, const Pointers& pointers, CUstream stream) const {
  const DeviceScope scope(device_);
  Arguments arguments(binding, pointers);
  std::array<TensorMap, 2> maps;
  for (std::size_t i = 0; i < binding.maps.size(); ++i) {
    const auto* base =
        static_cast<const std::byte*>(i == 0 ? pointers.source : pointers.destination);
    arguments.add(&(
        maps.at(i) = encode_at(binding.maps[i].arguments, base + binding.maps[i].offset, device_)));
  }
  check(driver().cuLaunchKernel(function(), binding.blocks, 1, 1, recipe_.threads, 1, 1,
                                recipe_.shared_bytes, stream, arguments.list().data(), nullptr),
        "launch the kernel");
}

}  // namespace permuted
