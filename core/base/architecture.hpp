#pragma once

#include <optional>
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
  bool is_known = false;  // If not, the limits above are cautious guesses.
};

// Takes "sm_90", "sm90", "90" and "9.0", with an "a" or "f" after them where NVIDIA has one. Only
// NVRTC knows which ones exist, so any number from 70 on is taken.
Architecture parse_architecture(std::string_view text);

// The same, but gives nothing in place of an error.
std::optional<Architecture> find_architecture(std::string_view text);

}  // namespace permuted
