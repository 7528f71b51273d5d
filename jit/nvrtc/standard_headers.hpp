// NVRTC has no C library, yet most kernels include <stdint.h> or the like.
#pragma once

#include "jit/includes/includes.hpp"

namespace permuted {

// Small stand-ins, by their C and C++ names. Their types agree with those of libcu++.
const Headers& standard_headers();

}  // namespace permuted
