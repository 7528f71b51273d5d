#pragma once

#include <string_view>

#include "core/base/integers.hpp"

namespace permuted {

struct DType {
  std::string_view name;
  Int bytes = 1;
  // Of a pointer to an element. A complex number needs only the alignment of its parts.
  Int alignment = 1;

  bool operator==(const DType&) const = default;
};

// Takes NumPy's and PyTorch's names, with or without "torch." and the like, and short forms such
// as "fp16" and "bf16". Refuses names such as "float", on which the two disagree.
DType parse_dtype(std::string_view text, std::string_view field = "dtype");

}  // namespace permuted
