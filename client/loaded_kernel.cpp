#include "client/loaded_kernel.hpp"

#include <array>

#include "client/cubins.hpp"
#include "client/tensor_map.hpp"
#include "client/wire.hpp"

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

void LoadedKernel::launch(const Binding& binding, CUdeviceptr destination, CUdeviceptr source,
                          CUstream stream) const {
  const DeviceScope scope(device_);
  std::array<TensorMap, 2> maps;
  for (std::size_t i = 0; i < binding.maps.size(); ++i) {
    const auto& [arguments, offset] = binding.maps[i];
    maps.at(i) =
        encode_at(arguments, as_pointer((i == 0 ? source : destination) + offset), device_);
  }
  std::array<void*, 5> arguments{&source, &destination,
                                 const_cast<std::byte*>(binding.geometry.data()), maps.data(),
                                 &maps[1]};
  check(driver().cuLaunchKernel(function(), binding.blocks, 1, 1, recipe_.threads, 1, 1,
                                recipe_.shared_bytes, stream, arguments.data(), nullptr),
        "launch the kernel");
}

}  // namespace permuted
