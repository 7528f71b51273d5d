// Files of problems for `bench` and `warm`: one JSON object a line.
#pragma once

#include <string>
#include <vector>

#include "core/request/request.hpp"

namespace permuted {

struct Case {
  std::string suite;
  std::string name;
  Request request;  // A case with a "recipe" quantises, and one with an "expression" evaluates.
  std::vector<ExtentRange> ranges;
};

// Checks every case before it returns any. Errors name the line.
std::vector<Case> read_cases(const std::vector<std::string>& paths, bool takes_recipes = false);

// One line, with its name and its request.
std::string format_case(const Case& entry);

// A file with one JSON object, whose keys are those of a case with a recipe.
Quantization read_quantization(const std::string& path);
std::string format_quantization(const Quantization& quantization);

}  // namespace permuted
