// A Permutation's arithmetic, lowered to an Expression:
//
//   destination = cast(scale * source + bias + beta * destination)
#pragma once

#include <optional>

#include "core/expression/expression.hpp"

namespace permuted {

// Which of its terms a Permutation has, and in which formats.
struct Formula {
  Format from = numbers::kNone;  // None if elements are moved as they are.
  Format to = numbers::kNone;
  bool is_complex = false;
  bool conjugates = false;
  bool saturates = false;
  bool accumulates = false;  // Beta is not zero.
  bool has_complex_factors = false;
  bool truncates = false;
  // The format of a tensor, or kNone for a number.
  std::optional<Format> scale{};
  std::optional<Format> bias{};

  [[nodiscard]] bool exists() const { return from != numbers::kNone; }
};

// Where each is in StageValues::numbers.
enum FormulaNumber { kScaleNumber, kBiasNumber, kScaleImaginary, kBeta, kBetaImaginary };

// As in Formula. Refuses a type that is not real.
std::optional<Format> factor_format(std::string_view field, const Operand& factor);

// Refuses types and options that do not go together.
Formula formula_of(const Permutation& permutation, const DType& from, const DType& to);

// The name of its Expression. Stored tuning is found by this text, so it must not change.
std::string name_of(const Formula& formula);

// For a Formula that exists.
Expression expression_of(const Formula& formula);
void set_numbers(const Permutation& permutation, const Formula& formula, StageValues& values);

}  // namespace permuted
