#include "arithmetic.hpp"

#include <cmath>

#include "formula.hpp"
#include "glances.hpp"

namespace permuted::python {
namespace {

bool is_one(const Call& call, std::size_t argument) { return call.number(argument)->real == 1; }

Pieces cut_add(const Call& call, const Views& results) {
  return Formula(call).pieces(is_one(call, 2) ? "A + B" : "fma(B, C, A)", results[0]);
}

// Whether an alpha of zero becomes -0 depends on the types and the release.
Pieces cut_sub(const Call& call, const Views& results) {
  if (call.number(2)->real == 0) return {};
  return Formula(call).pieces(is_one(call, 2) ? "A - B" : "fma(B, -C, A)", results[0]);
}

Samples samples_of_sub(const Call& real, const Views& results) {
  Samples samples = samples_of_arithmetic(real, results);
  for (Sample& sample : samples) {
    if (sample.call.number(2)->real == 0)
      sample.call.arguments[2] = sample_number(*real.number(2), *results[0].type, 0);
  }
  return samples;
}

Pieces cut_mul(const Call& call, const Views& results) {
  return Formula(call).pieces("A * B", results[0]);
}

Pieces cut_div(const Call& call, const Views& results) {
  Formula formula(call);
  if (formula.type() == nullptr || formula.type()->kind != ElementType::kFloat) return {};
  const Number* divisor = call.number(1);
  if (divisor == nullptr) {
    // PyTorch rounds a number that is divided to the tensor's type.
    const bool is_narrow_number = call.number(0) != nullptr && formula.type()->bytes == 2;
    return formula.pieces(
        is_narrow_number ? std::string(formula.type()->name) + "(A) / B" : "A / B", results[0]);
  }
  // Some releases round it to a float first, which no trial's small integers would show.
  if (divisor->integer && std::abs(divisor->real) > 0x1p24) return {};
  formula.replace(1, {1 / divisor->real});
  return formula.pieces("A * B", results[0]);
}

Pieces cut_neg(const Call& call, const Views& results) {
  return Formula(call).pieces("-A", results[0]);
}

Pieces cut_addcmul(const Call& call, const Views& results) {
  return Formula(call).pieces(is_one(call, 3) ? "fma(B, C, A)" : "fma(D, B * C, A)", results[0]);
}

Pieces cut_where(const Call& call, const Views& results) {
  return Formula(call, 0).pieces("where(A, B, C)", results[0]);
}

Pieces cut_masked_fill(const Call& call, const Views& results) {
  return Formula(call, 1).pieces("where(B, C, A)", results[0]);
}

// Each bound is the letter of its argument, or nothing. A NaN keeps its bits.
Pieces cut_bounds(const Call& call, std::optional<char> least, std::optional<char> most,
                  const View& result) {
  for (std::size_t i = 1; i < call.arguments.size(); ++i) {
    const Number* bound = call.number(i);
    // Between this and +0, releases choose in different ways.
    if (bound != nullptr && std::signbit(bound->real) && static_cast<float>(bound->real) == 0)
      return {};
  }
  const bool keeps_negative_zero = call.device() == torch::kHost || torch::release() >= 214;
  const auto bounded = [](const std::string& x, const char* is_beyond, char bound) {
    return "where(" + x + is_beyond + bound + ", " + bound + ", " + x + ")";
  };
  std::string text = "A";
  if (least) text = bounded(text, keeps_negative_zero ? " < " : " <= ", *least);
  if (most) text = bounded(text, " > ", *most);
  return least || most ? Formula(call).pieces(text, result) : Pieces();
}

Pieces cut_clamp(const Call& call, const Views& results) {
  const auto bound = [&](char name) {
    return call.number(name - 'A') != nullptr ? std::optional(name) : std::nullopt;
  };
  return cut_bounds(call, bound('B'), bound('C'), results[0]);
}

Pieces cut_clamp_min(const Call& call, const Views& results) {
  return cut_bounds(call, 'B', std::nullopt, results[0]);
}

Pieces cut_clamp_max(const Call& call, const Views& results) {
  return cut_bounds(call, std::nullopt, 'B', results[0]);
}

// exp, erf and tanh differ between CUDA's releases. Only for 16 bits can every input be tried.
Pieces cut_activation(const Call& call, std::string_view formula, const View& result) {
  if (result.type != call.arrays[0].type || result.type->kind != ElementType::kFloat ||
      result.type->bytes != 2)
    return {};
  return Formula(call).pieces(formula, result);
}

Pieces cut_silu(const Call& call, const Views& results) {
  return cut_activation(call, "A / (1 + exp(-A))", results[0]);
}

Pieces cut_sigmoid(const Call& call, const Views& results) {
  return cut_activation(call, "1 / (1 + exp(-A))", results[0]);
}

Pieces cut_gelu(const Call& call, const Views& results) {
  const auto& approximation = std::get<std::string>(call.arguments[1]);
  if (approximation == "none")
    return cut_activation(call, "A * 0.5 * (1 + erf(A * 0.7071067811865476))", results[0]);
  if (approximation != "tanh") return {};
  return cut_activation(
      call, "0.5 * A * (1 + tanh(0.7978845608028654 * fma(0.044715, A * A * A, A)))", results[0]);
}

constexpr Operator arithmetic(decltype(Operator::cut) cut, bool takes_numbers = false) {
  return {glance_at_arithmetic, outline_of_broadcast, cut, samples_of_arithmetic, takes_numbers};
}

// For one whose result the 16-bit samples show in full.
constexpr Operator elementwise(decltype(Operator::cut) cut,
                               decltype(Operator::glance) glance = glance_at_arithmetic) {
  return {glance, outline_of_broadcast, cut, samples_of_elements};
}

}  // namespace

const Operator kAdd = arithmetic(cut_add, true);
const Operator kSub{glance_at_arithmetic, outline_of_broadcast, cut_sub, samples_of_sub, true};
const Operator kMul = arithmetic(cut_mul, true);
const Operator kDiv = arithmetic(cut_div, true);
const Operator kAddcmul = arithmetic(cut_addcmul);
const Operator kNeg = elementwise(cut_neg);
const Operator kWhere = elementwise(cut_where, glance_at_selection);
const Operator kMaskedFill = elementwise(cut_masked_fill, glance_at_masked_fill);
const Operator kClamp = elementwise(cut_clamp);
const Operator kClampMin = elementwise(cut_clamp_min);
const Operator kClampMax = elementwise(cut_clamp_max);
const Operator kSilu = elementwise(cut_silu);
const Operator kSigmoid = elementwise(cut_sigmoid);
const Operator kGelu = elementwise(cut_gelu);

}  // namespace permuted::python
