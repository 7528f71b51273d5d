// A stage is anything that a problem does beside moving elements: a cast, factors, padding, pages
// or a list. Stages are compiled into a kernel. Their numbers are not, and travel in StageValues.
#pragma once

#include <array>
#include <string>

#include "core/base/integers.hpp"
#include "core/lower/conversion.hpp"
#include "core/request/operands.hpp"

namespace permuted {

// A list's pointers must fit a kernel's arguments.
constexpr Int kMaxListLength = 1024;

// What a kernel knows of a factor, or of page indices.
struct OperandClass {
  bool exists = false;
  numbers::Format format = numbers::kNone;  // Of a factor that is a tensor.
  int index_bytes = 0;

  bool operator==(const OperandClass&) const = default;
};

struct Stages {
  Conversion conversion;
  PerOperand<OperandClass> operands;  // For kStageRows. The Class itself describes the sides.
  int guards = 0;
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
  [[nodiscard]] bool changes_elements() const { return conversion.exists() || guards > 0; }
  [[nodiscard]] bool has_further_values() const {
    return has_slots || has_few_blocks || conversion.accumulates || conversion.has_complex_factors;
  }
  [[nodiscard]] bool has_factors() const;
  [[nodiscard]] bool has_factor_tensors() const;
  [[nodiscard]] bool works_in_double() const;

  // A kernel works out tracks two at a time. This lists the first track of each pair that the
  // kernel needs, apart from the pair of source and destination.
  [[nodiscard]] PerAxis<int> track_pairs() const;

  bool operator==(const Stages&) const = default;
};

std::string to_string(const Stages& stages);

}  // namespace permuted
