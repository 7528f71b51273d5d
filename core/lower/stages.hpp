// A stage is anything that a problem does beside moving elements: an Expression, padding, pages
// or a list. Stages are compiled into a kernel. Their numbers are not, and travel in StageValues.
#pragma once

#include <array>
#include <string>

#include "core/base/integers.hpp"
#include "core/expression/expression.hpp"

namespace permuted {

// A list's pointers must fit a kernel's arguments.
constexpr Int kMaxListLength = 1024;

struct Stages {
  Expression expression;
  // The input that tiles are cut for. In a Canonical, it and the source have traded numbers.
  OperandId lead = kSource;
  std::array<int, kSides> index_bytes{};  // Of each side's page indices, if it has any.
  int masks = 0;
  bool crops = false;      // Padding is not written at all, where it would otherwise get the fill.
  bool has_pages = false;  // Blocks count through pages or tensors as well as tiles.
  int list_capacity = 0;   // Zero if there is no list.
  bool in_place = false;
  int group_axes = 0;  // In place: one block must hold this many of the first axes whole.
  // Elements have 4 bits. Each counts as one "byte" in strides, origins and the canonical form's
  // alignments, but spans are in real bytes. Both nibbles of a destination's byte are written.
  bool has_nibbles = false;
  bool has_slots = false;       // The destination's page indices choose a page and a slot in it.
  bool has_few_blocks = false;  // Each block takes many tiles, one after another.

  [[nodiscard]] bool exist() const { return *this != Stages{}; }
  [[nodiscard]] bool changes_elements() const { return !expression.empty() || masks > 0; }
  [[nodiscard]] bool has_further_offsets() const { return expression.further_inputs() + masks > 0; }

  // From an operand's number in the Problem to that in its Canonical, and back.
  [[nodiscard]] OperandId traded(OperandId id) const {
    return id == lead ? kSource : id == kSource ? lead : id;
  }

  // The offsets that a kernel works out, in its order.
  [[nodiscard]] PerAxis<int> offsets() const;

  bool operator==(const Stages&) const = default;
};

std::string to_string(const Stages& stages);

}  // namespace permuted
