#pragma once

#include <string>

namespace permuted {

// The main function of the worker for the GPU with this UUID. With none, it only lists the GPUs,
// which takes no context.
void run_device_worker(const std::string& uuid);

}  // namespace permuted
