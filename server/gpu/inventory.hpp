// The GPUs of this machine, and whether they, their driver and NVRTC fit together.
#pragma once

#include "jit/nvrtc/architectures.hpp"

namespace permuted {

// Loads the driver, so it is not for the main process. With no driver or GPU, it says why.
internal::Inventory take_inventory();

// Fills in the devices, the driver, NVRTC and their mismatches.
void write_health(const internal::Inventory& inventory, Compilers compilers,
                  v1::GetStatusResponse& status);

}  // namespace permuted
