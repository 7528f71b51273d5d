// Which kernels quantise or dequantise some Matrices, and on which grids.
#pragma once

#include "core/launch/kernel_config.hpp"
#include "core/quantize/matrices.hpp"

namespace permuted {

// Each is a function run_<name> in kernels_templates/quantize/. kFew stands in for kTiles or
// kDequantize where a tensor is small: its patches have one row, so each thread is done sooner.
enum class Pass { kClear, kMeasure, kTiles, kFinish, kRows, kDequantize, kFew };

std::string_view name_of(Pass pass);

// Up to this many elements, kFew is the quicker.
constexpr Int kFewElements = 1'500'000;

// All that is compiled into a cubin. It does not depend on the number of rows or matrices.
struct Variant {
  Direction direction;
  Scheme scheme;
  quantizing::Access values;
  quantizing::Access across;
  quantizing::Access down;
  Int threads;
  Int patch_rows;

  // In the order of their launches.
  [[nodiscard]] PerAxis<Pass> passes() const;
  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the 0 in the generated comparison.
  auto operator<=>(const Variant&) const = default;
};

// One line that tells it from every other.
std::string to_string(const Variant& variant);
std::size_t hash_value(const Variant& variant);

std::string entry_of(Pass pass);
KernelConfig config_of(const Variant& variant);

// What a Canonical is to a Problem: the form for which a kernel is chosen and bound.
struct QuantizeForm {
  // It takes the parts' alignments from the problem.
  explicit QuantizeForm(const QuantizeProblem& problem);

  Matrices matrices;
  Variant variant;
  PerAxis<Launch::Pointer> pointers;
};

// Each entry counts Variant::passes(). Refuses more blocks than one launch can have.
Launches bind_passes(const QuantizeForm& form, Int few_elements = kFewElements);

}  // namespace permuted
