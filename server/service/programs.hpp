#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "server/base/traffic.hpp"
#include "server/kernels/kernel_cache.hpp"

namespace permuted {

// Compile, once the caller and the architecture are settled. For the I/O thread.
Task<v1::CompileResponse> compile_program(const v1::CompileRequest& request,
                                          const std::string& arch, asio::thread_pool& threads,
                                          Compiler& compiler, KernelCache& cache,
                                          Reservation& buffers);

}  // namespace permuted
