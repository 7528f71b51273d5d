#pragma once

#include <permuted/permuted.hpp>

#include "client/cuda/driver.hpp"

namespace permuted {

// The driver's own verdict, with `address` in place of the arguments'. For lists of rank 5 or less
// that fit each other.
CUresult encode_in_driver(const TensorMapArguments& arguments, const void* address, TensorMap& map);

// The same for a map that should be right. If it is not, the Error lists the broken rules.
TensorMap encode_at(const TensorMapArguments& arguments, const void* address, int device);

}  // namespace permuted
