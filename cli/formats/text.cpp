#include "cli/formats/text.hpp"

#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <charconv>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string_view without_brackets(std::string_view text) {
  constexpr std::string_view kTorch = "torch.Size";
  text = trimmed(text);
  if (text.starts_with(kTorch)) text.remove_prefix(kTorch.size());
  while ((text.starts_with('(') && text.ends_with(')')) ||
         (text.starts_with('[') && text.ends_with(']'))) {
    text = trimmed(text.substr(1, text.size() - 2));
  }
  return text;
}

}  // namespace

Int parse_integer(std::string_view field, std::string_view text) {
  text = trimmed(text);
  Int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    reject("{}: {} is not a whole number of at most 64 bits", field, in_quotes(text));
  return value;
}

std::uint64_t parse_address_number(std::string_view field, std::string_view text) {
  text = trimmed(text);
  const bool is_hex = boost::istarts_with(text, "0x");
  std::uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), value, is_hex ? 16 : 10);
  if (error != std::errc() || end != text.end())
    reject("{}: {} is not an address, such as 0x7f0000001000", field, in_quotes(text));
  return value;
}

std::vector<Int> parse_integers(std::string_view field, std::string_view text) {
  std::string_view rest = without_brackets(text);
  // One kind of separator in a list, so that "1,024x768" is an error and not three numbers.
  const std::string_view separators = rest.find(',') != std::string_view::npos ? ","
                                      : rest.find_first_of("xX") != std::string_view::npos
                                          ? "xX"
                                          : kSpaces;
  std::vector<Int> values;
  while (!rest.empty()) {
    const std::size_t end = std::min(rest.find_first_of(separators), rest.size());
    values.push_back(parse_integer(field, rest.substr(0, end)));
    // Python writes "(8,)", but "8x" is a slip.
    if (end + 1 == rest.size() && separators != ",")
      reject("{}: {} ends in a separator", field, in_quotes(text));
    rest = trimmed(rest.substr(std::min(end + 1, rest.size())));
  }
  return values;
}

std::map<std::string, Int> parse_sizes(std::span<const std::string> assignments) {
  std::map<std::string, Int> sizes;
  for (const std::string_view assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string_view::npos)
      reject("--size: {} is not NAME=EXTENT", in_quotes(assignment));
    const std::string name(trimmed(assignment.substr(0, equals)));
    if (!sizes.emplace(name, parse_integer("--size", assignment.substr(equals + 1))).second) {
      reject("--size: {} is given twice", in_quotes(name));
    }
  }
  return sizes;
}

ExtentRange parse_range(std::string_view text) {
  const std::size_t equals = text.find('=');
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos || equals > dots)
    reject("range: {} is not AXIS=FIRST..LAST", in_quotes(text));
  return {parse_integer("range", text.substr(0, equals)),
          parse_integer("range", text.substr(equals + 1, dots - equals - 1)),
          parse_integer("range", text.substr(dots + 2))};
}

std::string format_bytes(Int bytes) {
  for (const auto& [name, unit] : {std::pair{"GiB", kGiB}, {"MiB", kMiB}, {"KiB", kKiB}}) {
    if (bytes >= unit)
      return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(unit), name);
  }
  return fmt::format("{} bytes", bytes);
}

std::string with_plain_line_ends(std::string_view path, std::string_view contents) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (contents.find('\0') != std::string_view::npos)
    reject("{}: it holds zero bytes, so it is binary or UTF-16; save it as UTF-8", path);
  if (contents.starts_with(kByteOrderMark)) contents.remove_prefix(kByteOrderMark.size());
  std::string text;
  for (std::size_t at = 0; at < contents.size(); ++at) {
    if (!contents.substr(at).starts_with("\r\n"))
      text += contents[at] == '\r' ? '\n' : contents[at];
  }
  return text;
}

}  // namespace permuted
