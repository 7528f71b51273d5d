// Files of problems for `bench` and `warm`: one JSON object a line.
#pragma once

#include <permuted/permutation.hpp>
#include <string>
#include <vector>

namespace permuted {

struct Case {
  std::string suite;
  std::string name;
  Permutation permutation;
  std::vector<ExtentRange> ranges;
};

// Checks every case before it returns any. Errors name the line.
std::vector<Case> read_cases(const std::vector<std::string>& paths);

}  // namespace permuted
