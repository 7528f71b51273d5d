// Parsers spend memory and stack on each level and each value, so these are counted first.
#pragma once

#include <string_view>

#include "core/base/integers.hpp"

namespace permuted {

constexpr int kMaxJsonDepth = 32;
// No valid request comes near it.
constexpr Int kMaxValues = 65536;

// The text need not be valid JSON. `field` names it in errors.
void check_json_limits(std::string_view field, std::string_view json);

void check_value_count(std::string_view field, Int values);

}  // namespace permuted
