// From an Evaluation's text to a tape. The text goes no further, and so never reaches a compiler.
#pragma once

#include "core/expression/arithmetic.hpp"
#include "core/request/evaluation_fields.hpp"

namespace permuted {

constexpr Int kMaxExpressionBytes = 4096;
constexpr Int kMaxNesting = 32;
constexpr Int kMaxNodes = 512;
constexpr Int kMaxInputs = 64;

// It looks only at the inputs' names, types and numbers. An error gives the column and the rule.
TypedTape parse_expression(const Evaluation& evaluation);

}  // namespace permuted
