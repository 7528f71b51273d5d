#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace permuted {

using Json = nlohmann::ordered_json;

// One line. A file name that is not UTF-8 must not lose the result.
inline std::string to_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// One line of a report for people. With no name it continues the line before.
inline void print_field(std::string_view name, std::string_view value) {
  if (!value.empty()) fmt::print("{:<11}{}\n", name, value);
}

template <class Repeated>
Json to_array(const Repeated& items) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(item);
  return array;
}

}  // namespace permuted
