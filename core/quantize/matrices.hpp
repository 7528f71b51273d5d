// A QuantizeProblem as its kernels and the CPU path see it: a batch of matrices whose rows lie as
// contiguously as they can. So if the user's values are transposed in memory, rows and columns have
// traded places here.
#pragma once

#include "core/launch/launch.hpp"
#include "core/quantize/parts.hpp"

namespace permuted {

// The parts that are in blocks along the rows of these matrices, or along their columns.
struct OutputParts {
  PartId codes;
  PartId scales;
};

struct Matrices {
  // It lacks the pointers and the grid.
  quantizing::Arguments arguments{};
  PerAxis<Int> batch;  // Merged, and fastest first.
  std::optional<OutputParts> across;
  std::optional<OutputParts> down;
};

// Refuses more batch axes than a kernel has room for.
Matrices matrices_of(const QuantizeProblem& problem);

// Those within quantizing::Arguments.
PerAxis<Launch::Pointer> pointers_in_arguments(const QuantizeProblem& problem,
                                               const Matrices& matrices);

quantizing::Arguments arguments_at(const QuantizeProblem& problem, const Matrices& matrices,
                                   const Addresses& pointers);

}  // namespace permuted
