#include "core/expression/arithmetic.hpp"

#include <bit>

#include "core/base/error.hpp"

namespace permuted {
namespace {

using enum numbers::Format;
using numbers::Word;

void require_real(ValueType type) {
  if (type.is_complex) reject<WrongType>("it takes no complex numbers");
}

void require_whole(ValueType type) {
  if (!type.is_whole()) {
    reject<WrongType>(
        "it takes booleans or integers, not {}; a comparison beside it needs parentheses",
        dtype_of(type).name);
  }
}

void refuse_booleans(ValueType type) {
  if (type.format == kBool)
    reject<WrongType>("it takes no booleans; use ~ or != for logic, or cast, as in int8(mask)");
}

// Then no format of arithmetic holds both.
bool differ_in_sign(ValueType a, ValueType b) {
  return (a.format == kUint64 && is_signed_integer(b.format)) ||
         (b.format == kUint64 && is_signed_integer(a.format));
}

}  // namespace

NodeId Arithmetic::leaf(const Number& number, Format format) {
  const auto index = std::ranges::find(numbers_, number) - numbers_.begin();
  if (index == std::ssize(numbers_)) numbers_.push_back(number);
  return tape_.number(static_cast<int>(index), format);
}

Value Arithmetic::array(OperandId id, ValueType type) {
  NodeIds bits{tape_.read(id, type.format)};
  if (type.is_complex) bits.push_back(tape_.read(id, type.format, 1));
  return from_bits(type, bits);
}

Value Arithmetic::boolean(bool value, int input) {
  return from_bits({.format = kBool, .is_weak = true}, {leaf({value ? 1U : 0U, input}, kBool)});
}

Value Arithmetic::integer(Int value, int input) {
  return from_bits({.format = kInt64, .is_weak = true},
                   {leaf({static_cast<Word>(value), input}, kInt64)});
}

Value Arithmetic::real(double value, int input) {
  return from_bits({.format = kFloat64, .is_weak = true},
                   {leaf({std::bit_cast<Word>(value), input}, kFloat64)});
}

Value Arithmetic::complex(double real, double imaginary, int input) {
  return from_bits({kFloat64, true, true},
                   {leaf({std::bit_cast<Word>(real), input}, kFloat64),
                    leaf({std::bit_cast<Word>(imaginary), input, 1}, kFloat64)});
}

Value Arithmetic::from_bits(ValueType type, const NodeIds& bits) {
  Value value{type, bits, bits};
  for (NodeId& part : value.wide) part = tape_.widen(part, arithmetic_format(type));
  return value;
}

Value Arithmetic::from_wide(ValueType type, const NodeIds& wide) {
  if (type.is_whole()) {
    const bool wraps = type.format != arithmetic_format(type);
    return from_bits(type, {wraps ? tape_.round(wide[0], type.format, false) : wide[0]});
  }
  Value value{type, wide, wide};
  for (NodeId& part : value.bits) part = tape_.round(part, type.format, true);
  return value;
}

NodeIds Arithmetic::widened(const Value& a, ValueType type) {
  const Format format = arithmetic_format(type);
  NodeIds parts = a.type.is_whole() ? a.bits : a.wide;
  for (NodeId& part : parts) {
    const bool narrows = tape_.format_of(part) == kFloat64 && format == kFloat32;
    part = narrows ? tape_.round(part, format, false) : tape_.widen(part, format);
  }
  return parts;
}

NodeIds Arithmetic::with_both_parts(NodeIds parts, ValueType type) {
  if (type.is_complex && parts.size() == 1) parts.push_back(constant(0, type));
  return parts;
}

Value Arithmetic::cast(const Value& a, ValueType type) {
  if (a.type.is_complex && !type.is_complex)
    reject<WrongType>("a complex number cannot be cast to {}", dtype_of(type).name);
  NodeIds bits = a.bits;
  for (std::size_t part = 0; part < bits.size() && a.type.format != type.format; ++part) {
    const NodeId exact = a.type.is_whole()
                             ? tape_.widen(bits[part], format_for_cast(a.type.format, type.format))
                             : a.wide[part];
    bits[part] = tape_.round(exact, type.format, !a.type.is_whole() || !type.is_whole());
  }
  if (type.is_complex && !a.type.is_complex)
    bits.push_back(tape_.round(constant(0, type), type.format, false));
  return from_bits(type, bits);
}

Value Arithmetic::sum(std::string_view operation, const Value& a, const Value& b) {
  ValueType type = promoted(a.type, b.type);
  // As in Python, True + True is 2.
  if (type.is_weak && type.format == kBool) type.format = kInt64;
  NodeIds parts = with_both_parts(widened(a, type), type);
  const NodeIds other = widened(b, type);
  for (std::size_t i = 0; i < other.size(); ++i) parts[i] = apply(operation, {parts[i], other[i]});
  return from_wide(type, parts);
}

Value Arithmetic::add(const Value& a, const Value& b) { return sum("Add", a, b); }

Value Arithmetic::subtract(const Value& a, const Value& b) {
  if (const ValueType type = promoted(a.type, b.type); !type.is_weak) refuse_booleans(type);
  return sum("Subtract", a, b);
}

// A real factor scales each part, so that no infinity meets a zero that was never written.
Value Arithmetic::multiply(const Value& a, const Value& b) {
  const ValueType type = promoted(a.type, b.type);
  const NodeIds x = widened(a, type);
  const NodeIds y = widened(b, type);
  const auto product = [&](int i, int j) { return apply("Multiply", {x[i], y[j]}); };
  if (!type.is_complex) return from_wide(type, {product(0, 0)});
  if (!a.type.is_complex) return from_wide(type, {product(0, 0), product(0, 1)});
  if (!b.type.is_complex) return from_wide(type, {product(0, 0), product(1, 0)});
  return from_wide(type, {apply("Subtract", NodeIds{product(0, 0), product(1, 1)}),
                          apply("Add", NodeIds{product(0, 1), product(1, 0)})});
}

Value Arithmetic::divide(const Value& a, const Value& b) {
  const ValueType type = as_real(promoted(a.type, b.type));
  NodeIds parts = widened(a, type);
  const NodeIds divisor = widened(b, type);
  if (b.type.is_complex)
    return from_wide(type, complex_quotient(with_both_parts(parts, type), divisor));
  for (NodeId& part : parts) part = apply("Divide", {part, divisor[0]});
  return from_wide(type, parts);
}

// Smith's method, which squares nothing and so does not overflow early. Where the divisor's
// imaginary part is the larger, both numbers are first multiplied by -i.
NodeIds Arithmetic::complex_quotient(const NodeIds& a, const NodeIds& b) {
  const NodeIds sizes{apply("Abs", {b[0]}), apply("Abs", {b[1]})};
  const NodeId turns = holds("Less", sizes[0], sizes[1]);
  const auto turned = [&](const NodeIds& z) {
    const NodeId negated = apply("Negate", {z[0]});
    return NodeIds{tape_.select(turns, z[1], z[0]), tape_.select(turns, negated, z[1])};
  };
  const NodeIds x = turned(a);
  const NodeIds y = turned(b);
  const NodeId ratio = apply("Divide", {y[1], y[0]});
  const auto with_share = [&](std::string_view operation, NodeId whole, NodeId other) {
    return apply(operation, {whole, apply("Multiply", {other, ratio})});
  };
  const NodeId divisor = with_share("Add", y[0], y[1]);
  return {apply("Divide", {with_share("Add", x[0], x[1]), divisor}),
          apply("Divide", {with_share("Subtract", x[1], x[0]), divisor})};
}

Value Arithmetic::multiply_add(const Value& a, const Value& b, const Value& c) {
  const ValueType type = promoted(promoted(a.type, c.type), b.type);
  const NodeIds x = widened(a, type);
  const NodeIds y = widened(b, type);
  NodeIds sum = with_both_parts(widened(c, type), type);
  if (type.is_whole())
    return from_wide(type, {apply("Add", {apply("Multiply", {x[0], y[0]}), sum[0]})});
  for (std::size_t i = x.size(); i-- > 0;) {
    for (std::size_t j = y.size(); j-- > 0;) {
      const NodeId factor = i + j == 2 ? apply("Negate", {x[i]}) : x[i];
      sum[(i + j) % 2] = apply("MultiplyAdd", {factor, y[j], sum[(i + j) % 2]});
    }
  }
  return from_wide(type, sum);
}

Value Arithmetic::negate(const Value& a) {
  refuse_booleans(a.type);
  NodeIds parts = a.wide;
  for (NodeId& part : parts) part = apply("Negate", {part});
  return from_wide(a.type, parts);
}

Value Arithmetic::conjugate(const Value& a) {
  return a.type.is_complex ? from_wide(a.type, {a.wide[0], apply("Negate", {a.wide[1]})}) : a;
}

// For a complex number: larger * sqrt(1 + (smaller / larger)^2), which does not overflow early.
Value Arithmetic::abs(const Value& a) {
  NodeIds sizes = a.wide;
  for (NodeId& part : sizes) part = apply("Abs", {part});
  const ValueType type{.format = a.type.format, .is_weak = a.type.is_weak};
  if (!a.type.is_complex) return from_wide(type, sizes);
  const NodeId one = constant(1, type);
  const NodeId larger = apply("Maximum", sizes);
  const NodeId smaller = apply("Minimum", sizes);
  // Two zeros or two infinities have the ratio 1 too.
  const NodeId is_tie = holds("Equal", larger, smaller);
  const NodeId ratio =
      apply("Divide", {tape_.select(is_tie, one, smaller), tape_.select(is_tie, one, larger)});
  const NodeId stretch = apply("Sqrt", {apply("MultiplyAdd", {ratio, ratio, one})});
  return from_wide(type, {apply("Multiply", {larger, stretch})});
}

Value Arithmetic::extreme(std::string_view operation, const Value& a, const Value& b) {
  const ValueType type = promoted(a.type, b.type);
  require_real(type);
  if (type.is_whole() && differ_in_sign(a.type, b.type))
    return where(operation == "Minimum" ? compare("Less", a, b) : compare("Less", b, a), a, b);
  return from_wide(type, {apply(operation, {widened(a, type)[0], widened(b, type)[0]})});
}

Value Arithmetic::function(std::string_view operation, const Value& a) {
  require_real(a.type);
  return from_wide(as_real(a.type), {apply(operation, widened(a, as_real(a.type)))});
}

NodeId Arithmetic::holds(std::string_view comparison, NodeId a, NodeId b) {
  return tape_.round(apply(comparison, {a, b}), kBool, false);
}

// One is a uint64, and the other is signed. If that is negative, it is the less.
NodeId Arithmetic::compare_across_signs(std::string_view operation, const Value& a,
                                        const Value& b) {
  const bool is_a_signed = is_signed_integer(a.type.format);
  const ValueType type{kUint64};
  const NodeId is_negative = holds("Less", (is_a_signed ? a : b).wide[0], integer(0).wide[0]);
  const bool if_negative = operation == "NotEqual" || (operation != "Equal" && is_a_signed);
  const NodeIds operands{widened(a, type)[0], widened(b, type)[0]};
  const NodeId otherwise = holds(operation, operands[0], operands[1]);
  return tape_.select(is_negative, boolean(if_negative).bits[0], otherwise);
}

Value Arithmetic::compare(std::string_view operation, const Value& a, const Value& b) {
  const ValueType type = promoted(a.type, b.type);
  const ValueType truth{.format = kBool, .is_weak = type.is_weak};
  if (differ_in_sign(a.type, b.type))
    return from_bits(truth, {compare_across_signs(operation, a, b)});
  if (operation.starts_with("Less")) require_real(type);
  const NodeIds x = with_both_parts(widened(a, type), type);
  const NodeIds y = with_both_parts(widened(b, type), type);
  Value first = from_bits(truth, {holds(operation, x[0], y[0])});
  if (!type.is_complex) return first;
  return bitwise(operation == "Equal" ? "And" : "Or", first,
                 from_bits(truth, {holds(operation, x[1], y[1])}));
}

Value Arithmetic::bitwise(std::string_view operation, const Value& a, const Value& b) {
  const ValueType type = promoted(a.type, b.type);
  require_whole(type);
  return from_wide(type, {apply(operation, {widened(a, type)[0], widened(b, type)[0]})});
}

Value Arithmetic::invert(const Value& a) {
  require_whole(a.type);
  if (a.type.format == kBool) return compare("Equal", a, boolean(false));
  return from_wide(a.type, {apply("Not", a.wide)});
}

Value Arithmetic::where(const Value& condition, const Value& a, const Value& b) {
  if (condition.type.format != kBool) {
    reject<WrongType>("its condition must be boolean, not {}; compare it, as in mask != 0",
                      dtype_of(condition.type).name);
  }
  ValueType type = promoted(a.type, b.type);
  if (!condition.type.is_weak) type = strengthened(type);
  const auto selected = [&](NodeIds parts, const NodeIds& others) {
    for (std::size_t i = 0; i < parts.size(); ++i)
      parts[i] = tape_.select(condition.bits[0], parts[i], others[i]);
    return parts;
  };
  const NodeIds first_bits = cast(a, type).bits;
  const NodeIds bits = selected(first_bits, cast(b, type).bits);
  if (type.is_whole()) return from_bits(type, bits);
  const NodeIds first = with_both_parts(widened(a, type), type);
  return {type, selected(first, with_both_parts(widened(b, type), type)), bits};
}

TypedTape Arithmetic::finish(const Value& result) && {
  return {pruned(std::move(tape_).finish(result.bits)), std::move(numbers_), result.type};
}

}  // namespace permuted
