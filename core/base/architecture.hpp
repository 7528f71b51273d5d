#pragma once

#include <string>
#include <string_view>

#include "core/base/integers.hpp"

namespace permuted {

struct Architecture {
  std::string name;  // As NVRTC spells it, such as "sm_90" or "sm_90a".
  int number = 0;    // 90 for both.
  Int shared_bytes_per_block = 0;
  Int shared_bytes_per_sm = 0;
  Int threads_per_sm = 0;
};

// Takes "sm_90", "sm90", "90" and "9.0", with an "a" or "f" after them where NVIDIA has one.
Architecture parse_architecture(std::string_view text);

}  // namespace permuted
