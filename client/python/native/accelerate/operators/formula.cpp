#include "formula.hpp"

#include <cmath>

namespace permuted::python {
namespace {

using enum ElementType::Kind;

const ElementType* promoted(const ElementType* a, const ElementType* b) {
  if (a == nullptr || a == b) return b;
  if (a->kind != b->kind) return a->kind > b->kind ? a : b;
  if (a->bytes != b->bytes || a->kind == kOther) return a->bytes > b->bytes ? a : b;
  return &torch::type_named(a->kind == kFloat ? "float32" : "int16");
}

double largest_of(const ElementType& type) {
  const int exponent_bits = static_cast<int>(8 * type.bytes) - 1 - type.mantissa_bits;
  return std::ldexp(2 - std::ldexp(1, -type.mantissa_bits), (1 << (exponent_bits - 1)) - 1);
}

bool fits(Int value, const ElementType& type) {
  if (type.name == "uint8") return std::in_range<std::uint8_t>(value);
  const Int high_bits = value >> (8 * type.bytes - 1);
  return high_bits == 0 || high_bits == -1;
}

Sample elementwise_sample(const Call& real, const Views& results, std::size_t round) {
  const Ints shape{2 * 64, kSampleBlock / 64};
  const Int gap = round == 0 ? 0 : 3;
  Call call = real;
  for (View& view : call.arrays) view = sample_like(view, view.shape.empty() ? Ints{} : shape, gap);
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (const Number* number = call.number(i))
      call.arguments[i] = sample_number(*number, *results[0].type, round + i);
  }
  return sample_of(std::move(call), results);
}

}  // namespace

std::optional<Outline> outline_of_broadcast(const Call& call) {
  Outline outline{{Ints()}};
  Ints& shape = outline.shapes[0];
  for (const View& view : call.arrays) {
    if (view.shape.size() > shape.size())
      shape.insert(shape.begin(), view.shape.size() - shape.size(), 1);
    auto extent = shape.rbegin();
    for (auto own = view.shape.rbegin(); own != view.shape.rend(); ++own, ++extent) {
      if (*own != 1 && *extent != 1 && *own != *extent) return std::nullopt;
      if (*own != 1) *extent = *own;
    }
  }
  return outline;
}

std::optional<Number> as_number_of(const ElementType& type, const Number& number) {
  if (type.kind == kInteger)
    return number.integer && fits(*number.integer, type) ? std::optional(number) : std::nullopt;
  if (type.kind != kFloat || std::isnan(number.real) ||
      (std::isfinite(number.real) && std::abs(number.real) > largest_of(type)))
    return std::nullopt;
  if (type.bytes == 8) return Number{number.real};
  return Number{number.integer ? static_cast<float>(*number.integer)
                               : static_cast<float>(number.real)};
}

// A tensor with no axes counts only if it is of a higher kind than those with axes. We leave that,
// and with it every case in which PyTorch's default type has a say.
Formula::Formula(const Call& call, std::optional<std::size_t> mask)
    : call_(call), arguments_(call.arguments), mask_(mask) {
  std::array<const ElementType*, 2> with_and_without_axes{};
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    const View* view = call.array(i);
    if (view == nullptr || (i == mask && view->type->kind == kBool)) continue;
    if (i == mask) return;
    const ElementType*& type = with_and_without_axes.at(view->shape.empty() ? 1 : 0);
    type = promoted(type, view->type);
  }
  const auto [with_axes, without] = with_and_without_axes;
  const ElementType* type = with_axes != nullptr ? with_axes : without;
  if (type == nullptr || (without != nullptr && without->kind > type->kind)) return;
  if (type->kind == kInteger || type->kind == kFloat) type_ = type;
}

Pieces Formula::pieces(std::string_view formula, const View& result) const {
  // With no axes, a tensor cannot be told from a number, which promotes in another way.
  if (type_ == nullptr || result.shape.empty() || result.type->kind != type_->kind ||
      (call_.written() == nullptr && result.type != type_))
    return {};
  const auto rounded = [&](const std::string& text) {
    return std::string(type_->name) + '(' + text + ')';
  };
  Piece piece = piece_for("", result, call_.arrays.size());
  std::string text;
  for (std::size_t at = 0; at < formula.size(); ++at) {
    const char letter = formula[at];
    const auto index = static_cast<std::size_t>(letter - 'A');
    const View* view = index < arguments_.size() ? call_.array(index) : nullptr;
    const bool is_cast = view != nullptr && index != mask_ && view->type != type_;
    text += is_cast ? rounded({letter}) : std::string{letter};
    if (index >= arguments_.size() || formula.find(letter) != at) continue;
    if (view != nullptr) {
      add_array(piece, letter, *view, std::get<Arrays>(arguments_[index]).first);
      continue;
    }
    const std::optional<Number> number = as_number_of(*type_, std::get<Number>(arguments_[index]));
    if (!number) return {};
    add_number(piece, letter, *number);
  }
  std::get<Evaluation>(piece.request).expression = result.type == type_ ? text : rounded(text);
  return only(std::move(piece));
}

Piece piece_for(std::string expression, const View& result, std::size_t tensor) {
  return {Evaluation{.expression = std::move(expression),
                     .destination_dtype = std::string(result.type->name),
                     .shape = {result.shape.begin(), result.shape.end()},
                     .destination_strides = {result.strides.begin(), result.strides.end()},
                     .destination_alignment = alignment_at(result)},
          {},
          {{tensor}}};
}

void add_array(Piece& piece, char name, const View& view, std::size_t tensor) {
  std::vector<Evaluation::Input>& inputs = std::get<Evaluation>(piece.request).inputs;
  inputs.reserve(3);
  inputs.push_back({.name = {name},
                    .dtype = std::string(view.type->name),
                    .shape = {view.shape.begin(), view.shape.end()},
                    .strides = {view.strides.begin(), view.strides.end()},
                    .alignment = alignment_at(view)});
  piece.sources.push_back({tensor});
}

void add_number(Piece& piece, char name, const Number& number) {
  std::get<Evaluation>(piece.request)
      .inputs.push_back({.name = {name},
                         .value = number.integer ? std::nullopt : std::optional(number.real),
                         .integer = number.integer});
}

Number sample_number(const Number& real, const ElementType& type, std::size_t index) {
  // The reciprocal of each fraction differs between doubles and floats.
  constexpr std::array kReals{0.778, -2.571, 0.0};
  if (real.real == 1) return real;
  // No float of 16 bits holds 2051, so it shows whether a number is rounded to the tensor's type.
  const Int integer = std::array{3, type.kind == kFloat ? 2051 : 41, 0}.at(index % kReals.size());
  return real.integer || type.kind != kFloat ? Number{static_cast<double>(integer), integer}
                                             : Number{kReals.at(index % kReals.size())};
}

Samples samples_of_elements(const Call& real, const Views& results) {
  Samples samples;
  for (std::size_t round = 0; round < 3; ++round)
    samples.push_back(elementwise_sample(real, results, round));
  return samples;
}

Samples samples_of_arithmetic(const Call& real, const Views& results) {
  Samples samples = samples_of_elements(real, results);
  for (std::size_t round = 1; round < 3; ++round) {
    if (std::optional<Sample> wide = widened(samples[round])) samples.push_back(*std::move(wide));
  }
  return samples;
}

std::optional<Sample> widened(Sample sample) {
  bool has_changed = false;
  const auto widen = [&](View& view) {
    if (view.type->kind != kFloat || view.type->bytes != 2) return;
    view.type = &torch::type_named("float32");
    has_changed = true;
  };
  std::ranges::for_each(sample.call.arrays, widen);
  std::ranges::for_each(sample.results, widen);
  if (sample.call.out) widen(*sample.call.out);
  return has_changed ? std::optional(std::move(sample)) : std::nullopt;
}

}  // namespace permuted::python
