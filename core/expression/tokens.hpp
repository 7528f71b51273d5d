// Cuts an expression's text into tokens, as Python does.
#pragma once

#include <string_view>
#include <vector>

#include "core/base/error.hpp"

namespace permuted {

struct Token {
  enum class Kind { kName, kNumber, kSymbol, kEnd };

  Kind kind;
  std::string_view text;
  std::size_t column;  // From 1.
};

// The last one is of the kind kEnd.
std::vector<Token> tokens_of(std::string_view text);

template <class Kind = Refusal>
[[noreturn]] void reject_token(const Token& token, std::string_view rule) {
  reject<Kind>("expression: at column {}, {}: {}", token.column,
               token.kind == Token::Kind::kEnd ? "the end" : in_quotes(token.text), rule);
}

}  // namespace permuted
