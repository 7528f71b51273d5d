// The operands of a command: numbers, .npy files, or only their types and shapes.
#pragma once

#include <list>

#include "cli/formats/npy_array.hpp"
#include "core/lower/problem.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

struct OperandFlags {
  // Each is a .npy file or DTYPE:SHAPE, and a factor may be a number. Empty if it is not given.
  PerOperand<std::string> texts;
  Int page_axis = 0;
  std::optional<Int> destination_extent;
};

class GivenOperands {
 public:
  // Describes them in the Permutation.
  GivenOperands(const OperandFlags& flags, Permutation& permutation);

  // Into the files, which last as long as this. Null for one that is not a file.
  [[nodiscard]] const Addresses& addresses() const { return addresses_; }

  // No result holds what these files do.
  [[nodiscard]] Inputs inputs() const;

 private:
  Operand read(const OperandRow& row, const std::string& text);
  std::optional<Pages> read_pages(const OperandFlags& flags);

  std::list<NpyArray> files_;
  Addresses addresses_;
};

}  // namespace permuted
