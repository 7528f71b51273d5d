// A Problem is two views of one logical shape: destination[i] = convert(source[i]) for every i.
#pragma once

#include <permuted/permutation.hpp>
#include <span>
#include <string_view>

#include "core/dtype.hpp"
#include "core/remap.hpp"
#include "core/stages.hpp"

namespace permuted {

// What cudaMalloc gives. No kernel gains from more.
constexpr Int kFullAlignment = 256;

// The bytes that a view reaches, from its pointer: `begin` is zero or negative.
struct Span {
  Int begin = 0;
  Int end = 0;

  [[nodiscard]] Int bytes() const { return end - begin; }
};

struct View {
  PerAxis<Int> strides;  // In elements.
  Span span;
  Int alignment = kFullAlignment;  // Of the pointer, in bytes.
  Remap remap;                     // Applied after the strides. The span is that of its results.
  Int reach = 0;  // In bytes, if offsets pass the span: within a Remap, or in padding.
};

// Only lower() makes one, so it is within the limits and its destination does not overlap itself.
struct Problem {
  DType dtype;
  DType destination_dtype;
  // Of one page, padding included, and without axes of extent 1. An empty tensor has the shape (0).
  PerAxis<Int> shape;
  View source;  // The spans are those of all pages.
  View destination;
  PerAxis<Int> result_shape;  // The destination's shape as the user sees it.

  Stages stages;
  StageValues values;
  Int tensors = 1;
  std::vector<Lanes> lanes;  // For each axis, if any lane is in use.
  Lanes byte_lanes{};        // The same for the bytes within an element.
  Int scale_bytes = 0;       // What each spans, if it is a tensor.
  Int bias_bytes = 0;

  [[nodiscard]] Int elements() const {
    return saturating_product(shape) * values.pages.count * tensors;
  }
  // Those that are written, or would be with no crop and no skipped page.
  [[nodiscard]] Int bytes() const { return elements() * destination_dtype.bytes; }
};

// Checks a user's description and reduces it to a Problem.
Problem lower(const Permutation& permutation);

// Row-major strides, in elements.
PerAxis<Int> dense_strides(std::span<const Int> shape);

inline Int alignment_of(std::uint64_t address) {
  return power_of_two_in(static_cast<Int>(address), kFullAlignment);
}

inline void* as_pointer(std::uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): as CUDA does
}

inline std::span<const Int> as_span(const PerAxis<Int>& list) { return {list.data(), list.size()}; }

}  // namespace permuted
