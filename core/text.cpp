#include "core/text.hpp"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>
#include <iterator>

namespace permuted {

std::string as_utf8(std::string_view bytes) {
  namespace utf = boost::locale::utf;
  std::string text;
  const auto* copied = bytes.begin();
  for (const auto* at = bytes.begin(); at != bytes.end();) {
    const auto* start = at;
    const utf::code_point point = utf::utf_traits<char>::decode(at, bytes.end());
    if (point != utf::illegal && point != utf::incomplete) continue;
    text.append(copied, start);
    utf::utf_traits<char>::encode(static_cast<unsigned char>(*start), std::back_inserter(text));
    copied = at = start + 1;
  }
  return text.append(copied, bytes.end());
}

std::string field_line(std::string_view name, std::string_view value) {
  return value.empty() ? "" : fmt::format("{:<11}{}\n", name, value);
}

}  // namespace permuted
