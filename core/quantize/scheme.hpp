// A Scheme is a recipe with its options worked out. It holds nothing of any shape.
#pragma once

#include "core/expression/formats.hpp"
#include "core/request/quantization_fields.hpp"
#include "kernels_templates/quantize/arguments.cuh"
#include "kernels_templates/quantize/scaling.cuh"

namespace permuted {

enum class ScaleLayout {
  kPlain,
  kColumnMajor,
  kColumnMajorPadded,
  kTransposedPadded,
  kPackedInt32,
  kBlocked
};

struct Scheme {
  numbers::Format format;  // Of the wide values.
  quantizing::Element element;
  quantizing::Rule rule;
  quantizing::Reach reach;
  Int block;      // The length of a block, or the side of a square. Else that of a tile.
  bool is_given;  // The caller has the tensor's scale or maximum.

  [[nodiscard]] Int codes_per_byte() const { return 8 / bits_of_element(element); }
  [[nodiscard]] bool has_tensor_scale() const { return rule == quantizing::Rule::kTwoLevel; }
  [[nodiscard]] bool finds_maximum() const {
    return reach == quantizing::Reach::kTensor || (has_tensor_scale() && !is_given);
  }
  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the 0 in the generated comparison.
  auto operator<=>(const Scheme&) const = default;
};

// Both refuse names that are unknown, and options that the recipe does not have.
Scheme scheme_of(const Quantization& quantization);
ScaleLayout scale_layout_of(const Quantization& quantization, const Scheme& scheme);

// The scale or the maximum, whichever the recipe takes.
const Operand& given_operand(const Quantization& quantization);

}  // namespace permuted
