#include "core/base/json_limits.hpp"

#include "core/base/error.hpp"

namespace permuted {
namespace {

// `at` is a string's opening quote. Returns its closing one, or the end of the text.
std::size_t end_of_string(std::string_view json, std::size_t at) {
  const char quote = json[at];
  while ((at = json.find(quote, at + 1)) != std::string_view::npos) {
    const std::size_t backslashes = at - 1 - json.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
  return json.size();
}

}  // namespace

void check_json_limits(std::string_view field, std::string_view json) {
  int depth = 0;
  Int values = 0;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char each = json[at];
    // Protobuf takes single quotes too.
    if (each == '"' || each == '\'') at = end_of_string(json, at);
    if (each == ',') check_value_count(field, ++values);
    if (each == ']' || each == '}') depth = std::max(depth - 1, 0);
    if ((each == '[' || each == '{') && ++depth > kMaxJsonDepth)
      reject("{}: its JSON is nested deeper than the limit of {}", field, kMaxJsonDepth);
  }
}

void check_value_count(std::string_view field, Int values) {
  if (values > kMaxValues) reject("{}: it has more than the limit of {} values", field, kMaxValues);
}

}  // namespace permuted
