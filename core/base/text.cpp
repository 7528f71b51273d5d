#include "core/base/text.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>
#include <iterator>

#include "core/base/error.hpp"

namespace permuted {

std::string camel_case(std::string_view name) {
  std::string text;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i == 0 || name[i - 1] == '_';
    if (name[i] != '_') text += starts_word ? static_cast<char>(std::toupper(name[i])) : name[i];
  }
  return text;
}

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

std::chrono::milliseconds parse_seconds(std::string_view field, std::string_view text) {
  constexpr double kYear = 365 * 24 * 3600;
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end() || !(seconds >= 0 && seconds <= kYear))
    reject("{}: {} is not a number of seconds, such as 30 or 0.25", field, in_quotes(text));
  return std::chrono::milliseconds(std::llround(seconds * 1000));
}

bool parse_boolean(std::string_view field, std::string_view text) {
  const auto is_text = [text](std::string_view word) { return boost::iequals(text, word); };
  if (std::ranges::any_of(std::array{"true", "1", "yes"}, is_text)) return true;
  if (std::ranges::any_of(std::array{"false", "0", "no"}, is_text)) return false;
  reject("{}: {} is not one of false, true, 0, 1, no, yes", field, in_quotes(text));
}

Int parse_bytes(std::string_view field, std::string_view text) {
  constexpr std::array<std::pair<std::string_view, Int>, 14> kUnits{{{"", 1},
                                                                     {"B", 1},
                                                                     {"K", kKiB},
                                                                     {"KiB", kKiB},
                                                                     {"KB", 1'000},
                                                                     {"M", kMiB},
                                                                     {"MiB", kMiB},
                                                                     {"MB", 1'000'000},
                                                                     {"G", kGiB},
                                                                     {"GiB", kGiB},
                                                                     {"GB", 1'000'000'000},
                                                                     {"T", kGiB * kKiB},
                                                                     {"TiB", kGiB * kKiB},
                                                                     {"TB", 1'000'000'000'000}}};
  double count = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
  for (const auto& [name, bytes] : kUnits) {
    const double total = count * static_cast<double>(bytes);
    if (error == std::errc() && total >= 0 && total <= 0x1p60 &&
        boost::iequals(boost::trim_copy(std::string(end, text.end())), name))
      return static_cast<Int>(total);
  }
  reject("{}: {} is not a size such as 512MiB or 2GiB", field, in_quotes(text));
}

std::string format_seconds(std::chrono::milliseconds time) {
  return fmt::format("{:g} s", std::chrono::duration<double>(time).count());
}

std::string field_line(std::string_view name, std::string_view value) {
  return value.empty() ? "" : fmt::format("{:<11}{}\n", name, value);
}

}  // namespace permuted
