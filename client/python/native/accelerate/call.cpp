#include "call.hpp"

#include <bit>
#include <cstring>

#include "client/python/native/accelerate/operators/operator.hpp"

namespace permuted::python {
namespace {

using torch::Scalar;
using torch::Tensor;

constexpr std::size_t kMaxListLength = 256;

Outcome read_view(const Tensor& tensor, bool is_written, View& view) {
  if (!torch::is_defined(tensor)) return Outcome::kIrregular;
  if (torch::has_flags(tensor)) return Outcome::kFlags;
  std::optional<View> found = torch::view_of(tensor, is_written);
  if (!found) return Outcome::kIrregular;
  view = *std::move(found);
  return view.type == nullptr ? Outcome::kType : Outcome::kTaken;
}

// Python's numbers arrive as such tensors.
std::optional<Number> number_in(const View& view) {
  if (view.device != torch::kHost || !view.shape.empty()) return std::nullopt;
  Int bits = 0;
  if (view.type->bytes == sizeof bits) std::memcpy(&bits, view.data, sizeof bits);
  if (view.type->name == "float64") return Number{std::bit_cast<double>(bits)};
  if (view.type->name == "int64") return Number{static_cast<double>(bits), bits};
  return std::nullopt;
}

// Adds one argument to a Call.
struct ArgumentReader {
  Call& call;

  Outcome add(Argument argument) const {
    call.arguments.push_back(std::move(argument));
    return Outcome::kTaken;
  }

  Outcome operator()(const Tensor* tensor) const {
    const bool is_written = call.form->writes == Writes::kSelf && call.arguments.empty();
    const Outcome outcome = read_view(*tensor, is_written, call.arrays.emplace_back());
    if (outcome != Outcome::kTaken) return outcome;
    const std::optional<Number> number =
        call.form->op->takes_numbers && !is_written ? number_in(call.arrays.back()) : std::nullopt;
    if (!number) return add(Arrays{call.arrays.size() - 1});
    call.arrays.pop_back();
    return add(*number);
  }

  Outcome operator()(const torch::TensorList* list) const {
    if (list->tensors().size() > kMaxListLength) return Outcome::kManyPieces;
    const Arrays arrays{call.arrays.size(), list->tensors().size()};
    for (const Tensor& tensor : list->tensors()) {
      const Outcome outcome = read_view(tensor, false, call.arrays.emplace_back());
      if (outcome != Outcome::kTaken) return outcome;
    }
    return add(arrays);
  }

  Outcome operator()(const Scalar* scalar) const {
    const auto integer = static_cast<Int>(scalar->bits[0]);
    if (scalar->tag == Scalar::kReal) return add(Number{std::bit_cast<double>(integer)});
    if (scalar->tag == Scalar::kInteger) return add(Number{static_cast<double>(integer), integer});
    return Outcome::kType;
  }

  Outcome operator()(const torch::Optional<Tensor>* optional) const {
    const Tensor* tensor = optional->get();
    return tensor != nullptr && torch::is_defined(*tensor) ? (*this)(tensor) : add({});
  }
  Outcome operator()(const torch::Optional<Scalar>* optional) const {
    return optional->has_value ? (*this)(optional->get()) : add({});
  }

  Outcome operator()(torch::IntArray list) const {
    const auto is_symbolic = [](Int value) { return value <= torch::kMostSymbolic; };
    if (std::ranges::any_of(list.values(), is_symbolic)) return Outcome::kIrregular;
    return add(Ints(list.values().begin(), list.values().end()));
  }
  Outcome operator()(Int value) const { return add(Ints{value}); }
  Outcome operator()(bool value) const { return add(Ints{value ? 1 : 0}); }
  Outcome operator()(double value) const { return add(Number{value}); }
  Outcome operator()(std::optional<double> value) const {
    return value ? add(Number{*value}) : add({});
  }
  Outcome operator()(std::string_view text) const { return add(std::string(text)); }
};

// Adds one part of a Call to its signature.
struct SignatureWriter {
  std::string& text;

  void add(std::span<const Int> numbers) const {
    text.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
  }

  void operator()(const View& view) const {
    add(std::array<Int, 1>{view.type->code | alignment_at(view) << 8 |
                           std::ssize(view.shape) << 24 | Int{view.device} << 32});
    add(span_of(view.shape));
    add(span_of(view.strides));
  }
  void operator()(std::monostate /*none*/) const {}
  void operator()(Arrays /*arrays*/) const {}
  void operator()(const Number& number) const {
    text += number.integer ? 'i' : 'r';
    add(std::array{number.integer.value_or(std::bit_cast<Int>(number.real))});
  }
  void operator()(const Ints& list) const {
    add(std::array{std::ssize(list)});
    add(span_of(list));
  }
  void operator()(const std::string& word) const { text.append(word).push_back('\0'); }
};

}  // namespace

Outcome read_arguments(torch::Raws raws, Call& call) {
  // What is written comes first: if it gets memory of its own, an input may move with it.
  if (call.form->writes == Writes::kOut) {
    const Outcome outcome =
        read_view(*std::get<const Tensor*>(raws.back()), true, call.out.emplace());
    if (outcome != Outcome::kTaken) return outcome;
    raws = raws.first(raws.size() - 1);
  }
  for (const torch::Raw& raw : raws) {
    if (const Outcome outcome = std::visit(ArgumentReader{call}, raw); outcome != Outcome::kTaken)
      return outcome;
  }
  if (call.arrays.empty()) return Outcome::kIrregular;
  const auto is_elsewhere = [&](const View& view) {
    return view.device != call.device() &&
           !(call.form->op->transfers && view.device == torch::kHost);
  };
  return std::ranges::any_of(call.arrays, is_elsewhere) || (call.out && is_elsewhere(*call.out))
             ? Outcome::kBetweenDevices
             : Outcome::kTaken;
}

std::string signature_of(const Call& call, Int setting) {
  std::string text;
  text.reserve(320);
  const SignatureWriter writer{text};
  writer.add(std::array<Int, 4>{static_cast<Int>(call.form->index()), setting, call.device(),
                                std::ssize(call.arrays)});
  for (const View& view : call.arrays) writer(view);
  if (call.out) writer(*call.out);
  for (const Argument& argument : call.arguments) {
    text += static_cast<char>(argument.index());
    std::visit(writer, argument);
  }
  return text;
}

Int alignment_at(const View& view, Int offset) {
  constexpr Int kFreshAlignment = 256;
  const Int start = view.device == torch::kHost ? 0 : reinterpret_cast<Int>(view.data);
  return power_of_two_in(start + offset, kFreshAlignment);
}

}  // namespace permuted::python
