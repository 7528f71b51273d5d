// Files of problems for `bench` and `warm`: one JSON object a line.
#pragma once

#include <permuted/quantization.hpp>
#include <string>
#include <vector>

namespace permuted {

struct Case {
  std::string suite;
  std::string name;
  Permutation permutation;
  std::vector<ExtentRange> ranges;
  // A case with a "recipe" has these in place of the two above.
  std::optional<Quantization> quantization{};
  bool dequantizes = false;
};

// Checks every case before it returns any. Errors name the line.
std::vector<Case> read_cases(const std::vector<std::string>& paths, bool takes_recipes = false);

// One line, with its name and its request.
std::string format_case(const Case& entry);

// A file with one JSON object, whose keys are those of a case with a recipe.
Quantization read_quantization(const std::string& path);
std::string format_quantization(const Quantization& quantization);

}  // namespace permuted
