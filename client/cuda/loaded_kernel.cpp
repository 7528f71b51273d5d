#include "client/cuda/loaded_kernel.hpp"

#include <array>

#include "client/cuda/contexts.hpp"
#include "client/cuda/cubins.hpp"
#include "client/cuda/tensor_map.hpp"
#include "core/bind/arguments.hpp"
#include "proto/wire/recipe.hpp"

namespace permuted {

// To use more dynamic shared memory than this, a kernel's limit must be raised first.
constexpr Int kDefaultSharedLimit = 48 * kKiB;

LoadedKernel::LoadedKernel(const v1::Kernel& kernel, int device)
    : recipe_(from_wire(kernel.recipe())), device_(device) {
  kernel_ = load_kernel(kernel.key(), kernel.cubin(), recipe_.entry, device);
  if (recipe_.shared_bytes > kDefaultSharedLimit)
    allow_shared_bytes(kernel_, device, static_cast<int>(recipe_.shared_bytes));
}

void LoadedKernel::launch(const Binding& binding, const Pointers& pointers, CUstream stream) const {
  const ContextScope scope(
      {device_, stream, kOperands[kDestination].addresses_in(pointers).front()});
  Arguments arguments(binding, pointers);
  std::array<TensorMap, kSides> maps;
  for (const OperandRow& row : kSideRows.first(binding.maps.size())) {
    const auto& [map, offset] = binding.maps[row.id];
    maps[row.id] =
        encode_at(map, static_cast<const std::byte*>(row.address_in(pointers)) + offset, device_);
    arguments.add(&maps[row.id]);
  }
  check(driver().cuLaunchKernel(function(), binding.blocks, 1, 1, recipe_.threads, 1, 1,
                                recipe_.shared_bytes, stream, arguments.list().data(), nullptr),
        "launch the kernel");
}

}  // namespace permuted
