// A Problem is two views of one logical shape: destination[i] = source[i] for every index i.
#pragma once

#include <permuted/permutation.hpp>
#include <span>
#include <string_view>

#include "core/dtype.hpp"
#include "core/remap.hpp"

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
  Int remap_reach = 0;             // In bytes: no offset is larger at any of its stages.
};

// Only lower() makes one, so it is within the limits and its destination does not overlap itself.
struct Problem {
  DType dtype;
  PerAxis<Int> shape;  // Without axes of extent 1. An empty tensor has the shape (0).
  View source;
  View destination;
  PerAxis<Int> result_shape;  // The destination's shape as the user sees it.

  [[nodiscard]] Int elements() const { return saturating_product(shape); }
  [[nodiscard]] Int bytes() const { return elements() * dtype.bytes; }
};

// Checks a user's description and reduces it to a Problem.
Problem lower(const Permutation& permutation);

// Row-major strides, in elements.
PerAxis<Int> dense_strides(std::span<const Int> shape);

// Checks two real addresses for null, alignment and overlap, and cheaply when they lie far apart.
void check_addresses(const Problem& problem, std::uint64_t destination, std::uint64_t source);

// Checks that a view whose pointer is `offset` bytes into a buffer stays inside that buffer.
void check_within_buffer(std::string_view field, const Span& span, std::uint64_t offset,
                         std::uint64_t buffer_bytes);

inline Int alignment_of(std::uint64_t address) {
  return power_of_two_in(static_cast<Int>(address), kFullAlignment);
}

inline void* as_pointer(std::uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): as CUDA does
}

inline std::span<const Int> as_span(const PerAxis<Int>& list) { return {list.data(), list.size()}; }

}  // namespace permuted
