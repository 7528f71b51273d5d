#pragma once

#include <functional>
#include <optional>

#include "client/sources/source.hpp"

namespace permuted {

// How many requests a client keeps in flight when it has many kernels to get.
constexpr int kParallelRequests = 32;

struct Batch {
  std::vector<std::optional<v1::Kernel>> kernels;  // For each request, if its kernel arrived.
  std::exception_ptr failure;                      // The first, if there was one.
};

// Asks for them in parallel, on other threads. This one calls `while_waiting`, if there is one,
// about ten times a second. If that throws, the call ends at once, with that failure and no kernel.
Batch fetch_batch(const KernelSource& source, std::vector<v1::GetKernelRequest> requests,
                  const std::function<void()>& while_waiting);

}  // namespace permuted
