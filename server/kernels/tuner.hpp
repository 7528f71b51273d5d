#pragma once

#include "server/kernels/kernel_provider.hpp"
#include "server/workers/devices.hpp"

namespace permuted {

// Compiles the candidates for a problem, has the device's worker check and time them, and stores
// the fastest that was right.
Task<v1::TuneResponse> run_tuning(const v1::TuneRequest& request, asio::io_context& io,
                                  asio::thread_pool& threads, KernelProvider& provider,
                                  Devices& devices);

}  // namespace permuted
