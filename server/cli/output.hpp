#pragma once

#include <nlohmann/json.hpp>

namespace permuted {

using Json = nlohmann::ordered_json;

// One line. A file name that is not UTF-8 must not lose the result.
inline std::string to_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Repeated>
Json to_array(const Repeated& items) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(item);
  return array;
}

}  // namespace permuted
