#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/base/text.hpp"

namespace permuted {

using Json = nlohmann::ordered_json;

// One line. A file name that is not UTF-8 must not lose the result.
inline std::string to_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline void print_field(std::string_view name, std::string_view value) {
  fmt::print("{}", field_line(name, value));
}

template <class Repeated>
Json to_array(const Repeated& items) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(item);
  return array;
}

}  // namespace permuted
