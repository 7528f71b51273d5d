// Which kernels quantise or dequantise some Matrices, and on which grids.
#pragma once

#include "core/launch/kernel_config.hpp"
#include "core/quantize/matrices.hpp"

namespace permuted {

// Each up to kDequantize is a function run_<name> in kernels_templates/quantize/. The others stand
// in for kTiles or kDequantize, where they are faster:
enum class Pass {
  kClear,
  kMeasure,
  kTiles,
  kFinish,
  kRows,
  kDequantize,
  kFew,    // For a small tensor. Its patches have one row, so each thread is done sooner.
  kDense,  // For parts with no gaps, as they are by default. See dense.cuh.
  kTall,   // For columns that start within a sector. Taller tiles share fewer sectors.
};

std::string_view name_of(Pass pass);
bool is_stand_in(Pass pass);

struct BlockShape {
  Int threads;
  Int patch_rows;
};

// All that is compiled into a cubin. It does not depend on the number of rows or matrices.
struct Variant {
  Direction direction;
  Scheme scheme;
  quantizing::Access values;
  quantizing::Access across;
  quantizing::Access down;
  Int threads;
  Int patch_rows;

  // In the order of their launches, and then the stand-ins.
  [[nodiscard]] PerAxis<Pass> passes() const;
  [[nodiscard]] Pass main_pass() const;
  [[nodiscard]] BlockShape shape_of(Pass pass) const;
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

// The main pass, and those of its stand-ins that give the right result for this form.
PerAxis<Pass> able_passes(const QuantizeForm& form);
Pass fastest_of(const PerAxis<Pass>& able, const QuantizeForm& form);

// Each entry counts Variant::passes(). Refuses more blocks than one launch can have.
Launches bind_passes(const QuantizeForm& form, Pass in_place_of_main);
Launches bind_passes(const QuantizeForm& form);

}  // namespace permuted
