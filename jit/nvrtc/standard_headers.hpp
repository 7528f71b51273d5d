// NVRTC has no C library, yet most kernels include <stdint.h> or the like.
#pragma once

#include "jit/includes/includes.hpp"

namespace permuted {

// Small stand-ins, by their C and C++ names. Their types agree with those of libcu++.
// They are not whole, so one is left out if the source asks for it by __has_include, and so can
// do without.
Headers standard_headers_for(std::string_view source, const Headers& headers);

}  // namespace permuted
