#include "cli/commands/local_gpu.hpp"

#include "server/gpu/gpu.hpp"
#include "server/gpu/inventory.hpp"

namespace permuted {

LocalGpu open_local_gpu(const DeviceName& name) {
  if (name.is_cpu()) return {};
  const internal::Inventory inventory = take_inventory();
  LocalGpu gpu{.device = name.pick(inventory), .why_none = inventory.why_none()};
  if (gpu.device) use_device(gpu.device->ordinal);
  return gpu;
}

}  // namespace permuted
