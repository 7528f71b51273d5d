// The arguments of PyTorch's kernels, as its dispatcher passes them.
#pragma once

#include <new>
#include <variant>

#include "tensors.hpp"

namespace permuted::python::torch {

// A c10::Scalar.
struct Scalar {
  static constexpr std::int32_t kReal = 0;
  static constexpr std::int32_t kInteger = 1;

  std::int32_t tag;
  alignas(16) std::array<std::uint64_t, 2> bits;
};

// A std::optional of a type that is passed by reference.
template <class Value>
struct Optional {
  [[nodiscard]] const Value* get() const {
    return has_value ? std::launder(reinterpret_cast<const Value*>(&room)) : nullptr;
  }

  alignas(Value) std::array<std::byte, sizeof(Value)> room{};
  bool has_value = false;
};

// A c10::IListRef<at::Tensor>. Only in its unboxed form does it hold an array, and calls from
// Python and from autograd all come so.
struct TensorList {
  static constexpr int kUnboxed = 0;
  [[nodiscard]] std::span<const Tensor> tensors() const {
    return {data, form == kUnboxed ? size : 0};
  }

  const Tensor* data;
  std::size_t size;
  int form = kUnboxed;
};

// A SymInt above this is a plain integer. Any other is a pointer.
constexpr Int kMostSymbolic = -(Int{1} << 62) - 1;

// Any one argument. It points at what is passed by reference.
using Raw = std::variant<const Tensor*, const Optional<Tensor>*, const TensorList*, const Scalar*,
                         const Optional<Scalar>*, IntArray, Int, bool, double,
                         std::optional<double>, std::string_view>;
using Raws = std::span<const Raw>;

// How a schema spells each of those.
inline constexpr std::array kSchemaTypes{"Tensor",
                                         "Optional[Tensor]",
                                         "List[Tensor]",
                                         "number",
                                         "Optional[number]",
                                         "List[int]",
                                         "int",
                                         "bool",
                                         "float",
                                         "Optional[float]",
                                         "str"};
static_assert(kSchemaTypes.size() == std::variant_size_v<Raw>);

// The alternative of Raw for a kernel's parameter.
template <class Parameter>
using Held = std::conditional_t<std::is_reference_v<Parameter>, std::remove_reference_t<Parameter>*,
                                Parameter>;

template <class Parameter>
Raw raw_of(Parameter argument) {
  if constexpr (std::is_reference_v<Parameter>) {
    return Raw(std::in_place_type<Held<Parameter>>, &argument);
  } else {
    return Raw(std::in_place_type<Parameter>, argument);
  }
}

template <class Parameter>
Parameter argument_of(const Raw& raw) {
  if constexpr (std::is_reference_v<Parameter>) {
    return *std::get<Held<Parameter>>(raw);
  } else {
    return std::get<Parameter>(raw);
  }
}

// A Raw of this parameter's kind, with no value to speak of.
template <class Parameter>
Raw blank_raw() {
  if constexpr (std::is_same_v<Parameter, IntArray>) {
    return IntArray({});
  } else {
    return Raw(std::in_place_type<Held<Parameter>>);
  }
}

// What a kernel has made. One that writes an argument makes nothing.
using Results = std::array<Tensor, 3>;

}  // namespace permuted::python::torch
