// A Quantization once it is checked: the type, shape and strides of all the memory that it touches.
#pragma once

#include "core/lower/problem.hpp"
#include "core/quantize/scheme.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

enum class Direction { kQuantize, kDequantize };

struct Part {
  PerAxis<Int> shape;
  View view;             // An axis of extent 1 has the stride 0.
  PerAxis<Int> strides;  // As the user sees them.

  [[nodiscard]] bool exists() const { return !view.dtype.name.empty(); }
};

// How the scales of one matrix are counted, before any strides.
struct ScaleCounts {
  Int lines;
  Int blocks;
  Int padded_lines;
  Int padded_blocks;
  int line_shift;  // As in quantizing::Scales.
};

struct QuantizeProblem {
  Direction direction;
  Scheme scheme;
  ScaleLayout layout;
  PerPart<Part> parts;
  float given_value = 0;  // Unless it is a part.

  [[nodiscard]] bool is_written(PartId id) const {
    return direction == Direction::kDequantize ? id == PartId::kValues
                                               : id != PartId::kValues && id != PartId::kGiven;
  }
  [[nodiscard]] bool writes_nothing() const;
  // For a matrix of `lines` lines with `length` elements each.
  [[nodiscard]] ScaleCounts scale_counts(Int lines, Int length) const;
};

// To dequantise, it keeps only the parts that are read.
QuantizeProblem lower(const Quantization& quantization, Direction direction);

// Refuses null, misaligned and overlapping pointers.
void check_addresses(const QuantizeProblem& problem, const Addresses& pointers);

}  // namespace permuted
