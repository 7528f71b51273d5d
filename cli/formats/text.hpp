// Numbers and lists as people type them, and as they like to read them.
#pragma once

#include <map>
#include <permuted/permutation.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/integers.hpp"
#include "core/base/text.hpp"

namespace permuted {

// `field` names the value in errors.
Int parse_integer(std::string_view field, std::string_view text);

// Decimal, or hexadecimal after "0x".
std::uint64_t parse_address_number(std::string_view field, std::string_view text);

// "8,16", "8x16", "(8, 16)", "[8 16]" or "torch.Size([8, 16])". "()" is the empty list.
std::vector<Int> parse_integers(std::string_view field, std::string_view text);

// Each is "NAME=EXTENT".
std::map<std::string, Int> parse_sizes(std::span<const std::string> assignments);

// "AXIS=FIRST..LAST"
ExtentRange parse_range(std::string_view text);

std::string format_bytes(Int bytes);

// A text file's contents with no byte order mark, and with a line feed at the end of each line.
// `path` is for errors.
std::string with_plain_line_ends(std::string_view path, std::string_view contents);

}  // namespace permuted
