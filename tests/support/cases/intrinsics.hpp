// What each intrinsic must do. The emulator and a GPU run the same kernels against the same values.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/base/integers.hpp"

namespace permuted::test {

struct IntrinsicCase {
  std::string name;
  std::string body;  // Of kernel(I64* out), where `me` is the thread's index along dimension 0.
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  std::vector<Int> expected;  // `out` starts as that many zeros.

  // Its entry has the case's name.
  [[nodiscard]] std::string source() const;
};

std::vector<IntrinsicCase> intrinsic_cases();

}  // namespace permuted::test
