// Text on its way into generated source, a message or a report.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "core/base/integers.hpp"

namespace permuted {

// Whether the text is a C++ identifier of at most 256 ASCII characters.
constexpr bool is_identifier(std::string_view text) {
  constexpr std::string_view kAllowed =
      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !text.empty() && text.size() <= 256 && (text[0] < '0' || text[0] > '9') &&
         text.find_first_not_of(kAllowed) == std::string_view::npos;
}

// "SourcePages" for "source_pages".
std::string camel_case(std::string_view name);

// Protobuf's strings must be UTF-8. A byte that is not valid there is taken as Latin-1.
std::string as_utf8(std::string_view bytes);

// Such as "30" or "0.25", up to a year. `field` names it in errors.
std::chrono::milliseconds parse_seconds(std::string_view field, std::string_view text);

// "true", "1" or "yes", or one of their opposites, in any case.
bool parse_boolean(std::string_view field, std::string_view text);

// "2GiB", "500MB" or "4096".
Int parse_bytes(std::string_view field, std::string_view text);

// Such as "0.25 s".
std::string format_seconds(std::chrono::milliseconds time);

// One line of a report for people, or nothing for an empty value. With no name it continues the
// line before.
std::string field_line(std::string_view name, std::string_view value);

}  // namespace permuted
