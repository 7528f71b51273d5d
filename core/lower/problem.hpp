// A Problem is several views of one logical shape, and an Expression. For every index i,
//   destination[i] = expression(source[i], further inputs[i])
#pragma once

#include <permuted/permutation.hpp>
#include <span>
#include <string_view>

#include "core/base/dtype.hpp"
#include "core/lower/remap.hpp"
#include "core/lower/stages.hpp"

namespace permuted {

// The widest element, and the widest access that a GPU thread can make.
constexpr Int kChunkBytes = 16;
// The least that L2 reads or writes.
constexpr Int kSectorBytes = 32;
// What cudaMalloc gives. No kernel gains from more.
constexpr Int kFullAlignment = 256;

// The bytes that a view reaches, from its pointer: `begin` is zero or negative.
struct Span {
  Int begin = 0;
  Int end = 0;

  [[nodiscard]] Int bytes() const { return end - begin; }
};

// One operand of a Problem. An operand that is absent, or is a number, has no type and
// spans nothing.
struct View {
  std::string name;  // As errors and the RPC call it.
  bool is_written = false;
  DType dtype;
  PerAxis<Int> strides;            // In elements, along the Problem's axes. Page indices have none.
  Span span;                       // Of all pages, and after the Remap.
  Int alignment = kFullAlignment;  // Of the pointer, in bytes.
  Remap remap;                     // Applied after the strides.
  // The range of offsets in bytes, if they go beyond the span: inside a Remap, or in padding.
  Int reach = 0;
  // It is an input that lies as the destination does, and may have the same pointer.
  bool may_be_destination = false;

  [[nodiscard]] bool has_memory() const { return span.bytes() > 0; }
};

// Tells padding from elements, along one padded axis. Its limit is in StageValues.
struct Mask {
  PerAxis<Int> strides;
  bool counts_bytes = false;  // It also rises from one byte of an element to the next.
};

// Only lower() makes a Problem, so each is within the limits and its destination does not
// overlap itself.
struct Problem {
  // Of one page, padding included, and without axes of extent 1. An empty tensor has the shape (0).
  PerAxis<Int> shape;
  PerOperand<View> operands;
  std::array<Mask, kMaxMasks> masks;
  PerAxis<Int> result_shape;  // The destination's shape as the user sees it.
  Stages stages;
  StageValues values;
  Int max_blocks = 0;                // Zero for no limit.
  Int tensors = 1;                   // Above 1 for a list.
  OperandId default_lead = kSource;  // It leads unless another input is transposed.

  View& source() { return operands[kSource]; }
  View& destination() { return operands[kDestination]; }
  [[nodiscard]] const View& source() const { return operands[kSource]; }
  [[nodiscard]] const View& destination() const { return operands[kDestination]; }

  // Empty for an offset that is not in use.
  PerAxis<Int>& strides_of(int offset) {
    return offset < kFirstMask ? operands[offset].strides : masks[offset - kFirstMask].strides;
  }

  // The axes along which page indices move an operand: that of its pages, and that of its slots.
  // Strides are in bytes.
  struct PageStep {
    Int extent;
    Int stride;
  };
  [[nodiscard]] std::array<PageStep, 2> page_steps(OperandId id) const;

  // Whether it only copies chosen pages to chosen pages of a tensor that is laid out the same.
  [[nodiscard]] bool can_share_pool() const;

  [[nodiscard]] Int elements() const {
    return saturating_product(shape) * values.pages.count * tensors;
  }
  // The bytes that are written, counting cropped elements and skipped pages too.
  [[nodiscard]] Int bytes() const {
    return elements() * destination().dtype.bytes / (stages.has_nibbles ? 2 : 1);
  }
};

// Checks a user's description and reduces it to a Problem.
Problem lower(const Permutation& permutation);

// For a request whose destination is yet to be described. It leaves out the checks that depend on
// the destination's strides.
std::vector<Int> shape_of_result(const Permutation& permutation);

inline Int alignment_of(std::uint64_t address) {
  return power_of_two_in(static_cast<Int>(address), kFullAlignment);
}

inline void* as_pointer(std::uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): as CUDA does
}

inline std::span<const Int> as_span(const PerAxis<Int>& list) { return {list.data(), list.size()}; }

}  // namespace permuted
