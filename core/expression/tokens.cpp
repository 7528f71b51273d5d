#include "core/expression/tokens.hpp"

#include <algorithm>
#include <array>

namespace permuted {
namespace {

// A longer one comes before each that it starts with.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"<=", ">=", "==", "!=", "<", ">", "+", "-", "*", "/", "&", "|", "~", "(", ")", ","});

// What Python has and expressions lack, with what to write in its place.
constexpr auto kMissing = std::to_array<std::array<std::string_view, 2>>({
    {"**", "there are no powers; write a product, or use sqrt, rsqrt or exp"},
    {"//", "there is no floor division"},
    {"<<", "there are no shifts"},
    {">>", "there are no shifts"},
    {"^", "there is no such operator; for booleans, use !="},
    {"and", "write (a) & (b)"},
    {"or", "write (a) | (b)"},
    {"not", "write ~(a)"},
    {"if", "write where(condition, a, b)"},
    {".", "there are no attributes; pass a view of the array"},
    {"[", "there is no indexing; pass a view of the array"},
});

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_in_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// It takes all that might be part of one, so that "1x" is a bad number and not two tokens.
std::size_t length_of_number(std::string_view rest) {
  const auto is_sign_of_exponent = [&](std::size_t i) {
    return (rest[i] == '+' || rest[i] == '-') && (rest[i - 1] == 'e' || rest[i - 1] == 'E');
  };
  std::size_t i = 1;
  while (i < rest.size() && (is_in_word(rest[i]) || rest[i] == '.' || is_sign_of_exponent(i))) ++i;
  return i;
}

Token first_token(std::string_view rest, std::size_t column) {
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1])))
    return {Token::Kind::kNumber, rest.substr(0, length_of_number(rest)), column};
  const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_in_word));
  for (const auto& [text, advice] : kMissing) {
    if (word.empty() ? rest.starts_with(text) : word == text)
      reject_token({Token::Kind::kSymbol, text, column}, advice);
  }
  if (!word.empty()) return {Token::Kind::kName, word, column};
  for (const std::string_view symbol : kSymbols) {
    if (rest.starts_with(symbol)) return {Token::Kind::kSymbol, symbol, column};
  }
  reject_token({Token::Kind::kSymbol, rest.substr(0, 1), column},
               "only ASCII names, numbers, parentheses, commas, comparisons and + - * / & | ~ are "
               "allowed");
}

}  // namespace

std::vector<Token> tokens_of(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::vector<Token> tokens;
  for (std::size_t at = text.find_first_not_of(kSpaces); at != std::string_view::npos;
       at = text.find_first_not_of(kSpaces, at + tokens.back().text.size()))
    tokens.push_back(first_token(text.substr(at), at + 1));
  tokens.push_back({Token::Kind::kEnd, {}, text.size() + 1});
  return tokens;
}

}  // namespace permuted
