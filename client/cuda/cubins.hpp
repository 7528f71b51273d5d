// Cubins in the driver. Each is loaded once in a process and never unloaded, since a CUDA graph may
// hold it.
#pragma once

#include "client/cuda/driver.hpp"

namespace permuted {

// Makes no context, and the kernel launches in any. Safe during stream capture. Throws kNotFound if
// there is no `entry`.
CUkernel load_kernel(const std::string& key, std::string_view cubin, const std::string& entry,
                     int device);

// Under CUDA_MODULE_LOADING=EAGER, load_kernel then waits for nothing.
void load_cubin(const std::string& key, std::string_view cubin);

// Lets the kernel have this much dynamic shared memory. Returns its limit, which only ever rises.
int allow_shared_bytes(CUkernel kernel, int device, int bytes);

}  // namespace permuted
