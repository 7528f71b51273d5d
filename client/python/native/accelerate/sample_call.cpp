#include "sample_call.hpp"

#include <bit>
#include <cstring>
#include <list>
#include <numeric>

namespace permuted::python {
namespace {

using torch::Optional;
using torch::Raw;
using torch::Scalar;
using torch::Tensor;

Scalar scalar_of(const Number& number) {
  return number.integer ? Scalar{Scalar::kInteger, {static_cast<std::uint64_t>(*number.integer)}}
                        : Scalar{Scalar::kReal, {std::bit_cast<std::uint64_t>(number.real)}};
}

// Turns a Call's arguments back into PyTorch's, and owns what those point at.
class RawArguments {
 public:
  RawArguments(const Call& call, std::span<const Bytes> memory) : call_(call) {
    // Room for the numbers and `out` too, since lists point into it.
    tensors_.reserve(call.arrays.size() + call.arguments.size() + 1);
    for (std::size_t i = 0; i < call.arrays.size(); ++i)
      tensors_.push_back(tensor_with(call.arrays[i], memory[i]));
    for (; index_ < call.arguments.size(); ++index_)
      raws_.push_back(std::visit(*this, call.form->parameters[index_]));
    if (call.out) raws_.emplace_back(&tensors_.emplace_back(torch::empty_like(*call.out)));
  }

  [[nodiscard]] torch::Raws raws() const { return raws_; }
  [[nodiscard]] const Tensor& written() const {
    return call_.out ? tensors_.back() : tensors_.front();
  }

  // Each takes a blank of the parameter's kind.
  Raw operator()(const Tensor* /*kind*/) {
    const Number* number = call_.number(index_);
    if (number == nullptr) return &tensors_[arrays().first];
    const View view{
        &torch::type_named(number->integer ? "int64" : "float64"), torch::kHost, {}, {}};
    const Scalar scalar = scalar_of(*number);
    return &tensors_.emplace_back(
        tensor_with(view, std::as_bytes(std::span(scalar.bits).first(1))));
  }
  Raw operator()(const Optional<Tensor>* /*kind*/) {
    return keep_optional(call_.array(index_) != nullptr ? &tensors_[arrays().first] : nullptr);
  }
  Raw operator()(const torch::TensorList* /*kind*/) {
    return keep(torch::TensorList{&tensors_[arrays().first], arrays().count});
  }
  Raw operator()(const Scalar* /*kind*/) { return keep(scalar_of(*call_.number(index_))); }
  Raw operator()(const Optional<Scalar>* /*kind*/) {
    const Number* number = call_.number(index_);
    return keep_optional(number != nullptr ? keep(scalar_of(*number)) : nullptr);
  }
  Raw operator()(torch::IntArray /*kind*/) {
    return torch::IntArray(span_of(call_.integers(index_)));
  }
  Raw operator()(Int /*kind*/) { return call_.integers(index_)[0]; }
  Raw operator()(bool /*kind*/) { return call_.integers(index_)[0] != 0; }
  Raw operator()(double /*kind*/) { return call_.number(index_)->real; }
  Raw operator()(std::optional<double> /*kind*/) {
    const Number* number = call_.number(index_);
    return number != nullptr ? std::optional(number->real) : std::nullopt;
  }
  Raw operator()(std::string_view /*kind*/) {
    return std::string_view(std::get<std::string>(call_.arguments[index_]));
  }

 private:
  [[nodiscard]] Arrays arrays() const { return std::get<Arrays>(call_.arguments[index_]); }

  template <class Value>
  const Value* keep(const Value& value) {
    return &std::get<Value>(kept_.emplace_back(value));
  }

  // It only borrows the value.
  template <class Value>
  const Optional<Value>* keep_optional(const Value* value) {
    Optional<Value> optional{.has_value = value != nullptr};
    if (value != nullptr)
      std::ranges::copy(std::as_bytes(std::span(value, 1)), optional.room.data());
    return keep(optional);
  }

  const Call& call_;
  std::size_t index_ = 0;
  std::vector<Tensor> tensors_;
  std::list<std::variant<Scalar, Optional<Scalar>, Optional<Tensor>, torch::TensorList>> kept_;
  std::vector<Raw> raws_;
};

}  // namespace

for_python::Queue queue_of(const View& view) {
  return {view.device, torch::current_stream(view.device), view.data};
}

Tensor tensor_with(const View& view, std::span<const std::byte> memory) {
  Tensor tensor = torch::empty_like(view);
  View own = view;
  own.data = torch::data_of(tensor);
  if (view.device == torch::kHost) {
    std::ranges::copy(memory, own.data);
  } else {
    for_python::upload(queue_of(own), own.data, memory);
  }
  return tensor;
}

Bytes elements_in(const View& view) {
  Bytes memory(view.span_bytes());
  if (view.device == torch::kHost) {
    std::copy_n(view.data, memory.size(), memory.begin());
  } else if (!memory.empty()) {
    for_python::download(queue_of(view), memory, view.data);
  }
  if (memory.empty() || view.strides == dense_strides(span_of(view.shape))) return memory;
  Permutation gather{.dtype = std::string(view.type->name),
                     .shape = {view.shape.begin(), view.shape.end()},
                     .axes = std::vector<Int>(view.shape.size()),
                     .source_strides = {view.strides.begin(), view.strides.end()}};
  std::iota(gather.axes.begin(), gather.axes.end(), 0);
  Bytes elements(bytes_of(view));
  for_python::run_on_host(gather, {elements.data(), memory.data()}, 1);
  return elements;
}

std::optional<std::vector<Bytes>> results_of(const torch::Kernel& kernel, const Sample& sample,
                                             std::span<const Bytes> memory) {
  const torch::Silence silence;
  const RawArguments arguments(sample.call, memory);
  const torch::Results made = sample.call.form->call(kernel, 0, arguments.raws());
  std::vector<Bytes> results;
  for (const View& expected : sample.results) {
    const std::optional<View> view = torch::view_of(
        sample.call.written() != nullptr ? arguments.written() : made.at(results.size()), false);
    if (!view || view->type != expected.type || view->shape != expected.shape) return std::nullopt;
    results.push_back(elements_in(*view));
  }
  return silence.has_dropped_any() ? std::nullopt : std::optional(std::move(results));
}

}  // namespace permuted::python
