// What the Python extension needs of the library beyond its public API. This header is not
// installed, and any release may change it: the extension ships with its own library.
#pragma once

#include <permuted/permuted.hpp>

namespace permuted {

struct PERMUTED_EXPORT ClientAccess {
  // Like Client::kernel, but it never waits: its launches rise through the tiers as Client::launch
  // does.
  static Kernel rising_kernel(const Client& client, const Permutation& permutation);
};

}  // namespace permuted

namespace permuted::for_python {

// Unlike result_shape, it does not judge a destination that is yet to be described.
PERMUTED_EXPORT std::vector<std::int64_t> shape_of_result(const Permutation& permutation);

// A null pointer, as an empty array has, counts as on the current device.
PERMUTED_EXPORT int device_of(const void* memory);

// These and the two functions are as in client/cuda/contexts.hpp.
struct Queue {
  int device;
  Stream stream;
  const void* memory;
};
PERMUTED_EXPORT void synchronize(const Queue& queue);
PERMUTED_EXPORT void order_streams(const Queue& earlier, const Queue& later);

}  // namespace permuted::for_python
