// Seeded random quantisations. Kernels are held to the CPU path here, and the Python tests hold
// that to references that share no code with it.
#pragma once

#include "core/quantize/launches.hpp"
#include "tests/support/cases/problems.hpp"

namespace permuted::test {

struct QuantizeCase {
  Quantization quantization;
  Direction direction = Direction::kQuantize;
  bool is_aligned = true;     // If not, each pointer is only as aligned as its type.
  bool has_specials = false;  // NaNs and infinities.

  // With the alignments that its arena gives.
  [[nodiscard]] QuantizeProblem problem() const;
  [[nodiscard]] Variant variant() const { return QuantizeForm(problem()).variant; }
  [[nodiscard]] std::string text() const;
};

// Any recipe, options, layout and strides, with ragged and empty shapes.
QuantizeCase random_quantize_case(Random& random);
// One for each recipe and way that has Pass::kTall, or Pass::kDense.
std::vector<QuantizeCase> cases_for(Pass stand_in, const std::vector<Int>& shape);

// All parts in one piece of memory, with guard bytes between them.
class QuantizeArena {
 public:
  explicit QuantizeArena(const QuantizeCase& given);

  std::span<std::byte> memory() { return {storage_.data() + skip_, expected_.size()}; }
  // For a copy of the memory that starts at `base`.
  [[nodiscard]] Addresses pointers(void* base) const;
  std::span<std::byte> bytes_of(PartId id);

  // Empty if the memory is as the CPU path would leave it.
  std::string mismatch();

 private:
  QuantizeProblem problem_;
  PerPart<Int> origins_;
  std::vector<std::byte> storage_;
  std::size_t skip_ = 0;
  std::vector<std::byte> expected_;
};

}  // namespace permuted::test
