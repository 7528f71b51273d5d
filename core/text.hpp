// Checks on users' text that goes into generated source.
#pragma once

#include <string_view>

namespace permuted {

// In C++'s ASCII form, and at most 256 characters long.
constexpr bool is_identifier(std::string_view text) {
  constexpr std::string_view kAllowed =
      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !text.empty() && text.size() <= 256 && (text[0] < '0' || text[0] > '9') &&
         text.find_first_not_of(kAllowed) == std::string_view::npos;
}

}  // namespace permuted
