#include "core/lower/formula.hpp"

#include "core/base/error.hpp"

namespace permuted {
namespace {

using enum numbers::Format;

Format arithmetic_of(const Formula& formula) {
  const Format from = formula.from;
  const Format to = formula.to;
  if (!formula.scale && !formula.bias) return format_for_cast(from, to);
  const std::array formats{from, to, formula.scale.value_or(kNone), formula.bias.value_or(kNone)};
  const auto is_long = [](Format format) { return is_integer(format) && bytes_of(format) == 8; };
  if (is_integer(to) && to != kBool && std::ranges::any_of(formats, is_long))
    return numbers::kExact;
  return std::ranges::any_of(formats, numbers::needs_double) ? kFloat64 : kFloat32;
}

class FormulaWriter {
 public:
  explicit FormulaWriter(const Formula& formula)
      : formula_(formula), arithmetic_(arithmetic_of(formula)) {}

  Expression write() && {
    NodeIds value = read(kSource, formula_.from);
    if (formula_.conjugates) value[1] = tape_.apply("Negate", {value[1]});
    if (formula_.scale || formula_.bias) {
      const NodeIds bias(value.size(), factor(kBias, formula_.bias, kBiasNumber));
      value =
          multiply_add(value, factor(kScale, formula_.scale, kScaleNumber), kScaleImaginary, bias);
    }
    if (formula_.accumulates)
      value = multiply_add(read(kDestination, formula_.to), number(kBeta), kBetaImaginary, value);
    for (NodeId& part : value) {
      if (formula_.truncates) part = tape_.apply("Truncate", {part});
      part = tape_.round(part, formula_.to, formula_.saturates);
    }
    return Expression(name_of(formula_), std::move(tape_).finish(value));
  }

 private:
  NodeIds read(OperandId side, Format format) {
    NodeIds parts;
    for (int part = 0; part < (formula_.is_complex ? 2 : 1); ++part)
      parts.push_back(tape_.widen(tape_.read(side, format, part), arithmetic_));
    return parts;
  }

  NodeId number(FormulaNumber index) {
    return tape_.widen(tape_.number(index, arithmetic_ == kFloat32 ? kFloat32 : kFloat64),
                       arithmetic_);
  }

  NodeId factor(OperandId id, std::optional<Format> format, FormulaNumber otherwise) {
    if (format.value_or(kNone) == kNone) return number(otherwise);
    return tape_.widen(tape_.read(id, *format), arithmetic_);
  }

  // value * factor + sum. The product with the factor's imaginary part is added first.
  NodeIds multiply_add(const NodeIds& value, NodeId real, FormulaNumber imaginary, NodeIds sum) {
    if (formula_.has_complex_factors) {
      const NodeId turn = number(imaginary);
      sum = {tape_.apply("MultiplyAdd", {tape_.apply("Negate", {turn}), value[1], sum[0]}),
             tape_.apply("MultiplyAdd", {turn, value[0], sum[1]})};
    }
    for (std::size_t part = 0; part < sum.size(); ++part)
      sum[part] = tape_.apply("MultiplyAdd", {value[part], real, sum[part]});
    return sum;
  }

  const Formula& formula_;
  Format arithmetic_;
  TapeWriter tape_;
};

}  // namespace

std::optional<Format> factor_format(std::string_view field, const Operand& factor) {
  if (factor.dtype.empty()) {
    if (!factor.shape.empty() || !factor.strides.empty())
      reject<WrongType>("{}.dtype: a tensor needs one", field);
    return factor.value ? std::optional(kNone) : std::nullopt;
  }
  if (factor.value) reject("{}: give either a number or a tensor, not both", field);
  const DType dtype = parse_dtype(factor.dtype);
  const Format format = format_of(dtype);
  if (format == kNone || is_complex(dtype))
    reject<WrongType>("{}.dtype: {} must be a real type", field, dtype.name);
  return format;
}

Formula formula_of(const Permutation& permutation, const DType& from, const DType& to) {
  if (permutation.conjugates && is_opaque(from))
    reject("conjugates: the elements are of an unknown type, or have their bytes swapped");
  Formula formula{
      .from = format_of(from),
      .to = format_of(to),
      .is_complex = is_complex(from),
      .conjugates = permutation.conjugates && is_complex(from),
      .accumulates = permutation.beta != 0 || permutation.beta_imaginary != 0,
      .has_complex_factors = permutation.scale_imaginary != 0 || permutation.beta_imaginary != 0,
      .scale = factor_format("scale", permutation.scale),
      .bias = factor_format("bias", permutation.bias)};
  // With no scale of its own, it computes as with a scale of 1.
  if (!formula.scale && (formula.accumulates || formula.has_complex_factors)) formula.scale = kNone;
  const bool has_factors = formula.scale || formula.bias;
  if (from.name == to.name && !has_factors && !formula.conjugates) return {};
  if (formula.from == kNone || formula.to == kNone || is_complex(from) != is_complex(to)) {
    reject<WrongType>(
        "destination_dtype: {} cannot be converted to {}; casts are among the real types or among "
        "the complex ones, and only numbers take a scale, a bias or a beta",
        from.name, to.name);
  }
  if (is_complex(from) && formula.bias)
    reject<WrongType>("dtype: {} is complex, so it takes no bias", from.name);
  if (formula.has_complex_factors && !is_complex(from))
    reject<WrongType>("dtype: {} is real, so it takes no complex scale or beta", from.name);
  if (permutation.scale_imaginary != 0 && !permutation.scale.value)
    reject("scale_imaginary: it goes with a scale that is a number, which is its real part");
  formula.saturates = permutation.saturates && can_saturate(formula.to);
  formula.truncates = permutation.truncates && is_integer(formula.to) && formula.to != kBool &&
                      (has_factors || !is_integer(formula.from));
  return formula;
}

std::string name_of(const Formula& formula) {
  std::string text = fmt::format("cast={}>{}", name_of(formula.from), name_of(formula.to));
  for (const auto& [is_on, word] : {std::pair(formula.is_complex, " complex"),
                                    {formula.conjugates, " conjugate"},
                                    {formula.saturates, " saturate"},
                                    {formula.accumulates, " accumulate"},
                                    {formula.has_complex_factors, " complex_factors"},
                                    {formula.truncates, " truncate"}}) {
    if (is_on) text += word;
  }
  for (const auto& [format, word] : {std::pair(formula.scale, "scale"), {formula.bias, "bias"}}) {
    if (format) text += fmt::format(" {}={}", word, *format == kNone ? "number" : name_of(*format));
  }
  return text;
}

Expression expression_of(const Formula& formula) { return FormulaWriter(formula).write(); }

void set_numbers(const Permutation& permutation, const Formula& formula, StageValues& values) {
  if (!formula.scale && !formula.bias) return;
  // Adding +0 would change the sign of a negative zero.
  const std::array given{permutation.scale.value.value_or(1), permutation.bias.value.value_or(-0.0),
                         permutation.scale_imaginary, permutation.beta, permutation.beta_imaginary};
  const DefaultArithmetic arithmetic;
  encode_row(
      arithmetic_of(formula) == kFloat32 ? kFloat32 : kFloat64, false, given.data(),
      {reinterpret_cast<std::byte*>(values.numbers), sizeof values.numbers[0], given.size()});
}

}  // namespace permuted
