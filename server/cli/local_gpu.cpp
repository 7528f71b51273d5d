#include "server/cli/local_gpu.hpp"

#include <permuted/error.hpp>

#include "server/execute/gpu.hpp"

namespace permuted {

LocalGpu open_local_gpu(const DeviceName& name) {
  if (name.is_cpu()) return {};
  LocalGpu gpu{.why_none = "the driver shows no GPU"};
  std::vector<DeviceInfo> devices;
  try {
    devices = list_devices();
  } catch (const Error& error) {
    gpu.why_none = error.what();
  }
  gpu.device = name.pick(devices, gpu.why_none);
  if (gpu.device) use_device(gpu.device->ordinal);
  return gpu;
}

}  // namespace permuted
