#pragma once

#include <permuted/permuted.hpp>

#include "client/cuda/driver.hpp"

namespace permuted {

// Calls the driver with `address` in place of arguments.address, and returns its result. The rank
// must be 5 or less, and the lengths of the lists must agree.
CUresult encode_in_driver(const TensorMapArguments& arguments, const void* address, TensorMap& map);

// The same for a map that should be right. If it is not, the Error lists the broken rules.
TensorMap encode_at(const TensorMapArguments& arguments, const void* address, int device);

}  // namespace permuted
