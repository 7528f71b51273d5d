#pragma once

#include <optional>

#include "server/gpu/device_name.hpp"

namespace permuted {

struct LocalGpu {
  std::optional<DeviceInfo> device;  // Nothing means the CPU.
  std::string why_none;
};

// Finds the named GPU in this process, and makes it current.
LocalGpu open_local_gpu(const DeviceName& name);

}  // namespace permuted
