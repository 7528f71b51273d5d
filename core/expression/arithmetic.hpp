// What each operator and function of an expression's text means, as nodes of a tape.
#pragma once

#include "core/expression/expression.hpp"
#include "core/expression/promotion.hpp"

namespace permuted {

// It is written in two forms, each with a node for each part. The unused ones are pruned later.
struct Value {
  ValueType type;
  NodeIds wide;  // In its format of arithmetic. A float is not yet rounded to its type.
  NodeIds bits;  // In its type's own format, as it would be stored.
};

// What a node of the kind kNumber stands for, until numbers are hoisted.
struct Number {
  static constexpr int kLiteral = -1;

  numbers::Word bits;    // Of a float64, an int64 or a bool.
  int input = kLiteral;  // Among all inputs of the Evaluation.
  int part = 0;

  bool operator==(const Number&) const = default;
};

struct TypedTape {
  Tape tape;
  std::vector<Number> numbers;
  ValueType type;
};

// The methods refuse types that they do not take. Those with an `operation` take its kName.
class Arithmetic {
 public:
  Value array(OperandId id, ValueType type);
  Value boolean(bool value, int input = Number::kLiteral);
  Value integer(Int value, int input = Number::kLiteral);
  Value real(double value, int input = Number::kLiteral);
  Value complex(double real, double imaginary, int input = Number::kLiteral);

  Value add(const Value& a, const Value& b);
  Value subtract(const Value& a, const Value& b);
  Value multiply(const Value& a, const Value& b);
  Value divide(const Value& a, const Value& b);
  Value multiply_add(const Value& a, const Value& b, const Value& c);
  Value negate(const Value& a);
  Value conjugate(const Value& a);
  Value abs(const Value& a);
  Value extreme(std::string_view operation, const Value& a, const Value& b);
  Value function(std::string_view operation, const Value& a);

  Value compare(std::string_view operation, const Value& a, const Value& b);
  Value bitwise(std::string_view operation, const Value& a, const Value& b);
  Value invert(const Value& a);
  Value where(const Value& condition, const Value& a, const Value& b);

  // A float rounds to nearest even, and saturates in float8 and integers. An integer wraps.
  Value cast(const Value& a, ValueType type);

  [[nodiscard]] Int size() const { return tape_.size(); }
  TypedTape finish(const Value& result) &&;

 private:
  NodeId leaf(const Number& number, Format format);
  NodeId constant(Int value, ValueType type) { return widened(integer(value), type)[0]; }
  NodeId apply(std::string_view operation, const NodeIds& operands) {
    return tape_.apply(operation, operands);
  }

  Value from_bits(ValueType type, const NodeIds& bits);
  Value from_wide(ValueType type, const NodeIds& wide);
  // For use beside a value of this type. A real value stays one node.
  NodeIds widened(const Value& a, ValueType type);
  NodeIds with_both_parts(NodeIds parts, ValueType type);

  Value sum(std::string_view operation, const Value& a, const Value& b);
  NodeIds complex_quotient(const NodeIds& a, const NodeIds& b);
  NodeId holds(std::string_view comparison, NodeId a, NodeId b);
  NodeId compare_across_signs(std::string_view operation, const Value& a, const Value& b);

  TapeWriter tape_;
  std::vector<Number> numbers_;
};

}  // namespace permuted
