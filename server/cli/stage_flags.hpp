// The operands of a command: numbers, .npy files, or only their types and shapes.
#pragma once

#include <list>

#include "core/problem.hpp"
#include "server/cli/files.hpp"

namespace permuted {

// Each is a .npy file or DTYPE:SHAPE, and the first two may be numbers. Empty if not given.
struct StageFlags {
  std::string scale;
  std::string bias;
  std::string source_pages;
  std::string destination_pages;
  Int page_axis = 0;
  std::optional<Int> destination_extent;
};

class StageOperands {
 public:
  // Describes them in the Permutation.
  StageOperands(const StageFlags& flags, Permutation& permutation);

  // Into the files, which last as long as this. Null for one that is not a file.
  [[nodiscard]] const Pointers& pointers() const { return pointers_; }

 private:
  Operand read(std::string_view flag, const std::string& text, const void*& data);
  std::string read_indices(std::string_view flag, const std::string& text, const void*& data,
                           std::optional<Int>& count);

  std::list<InputFile> files_;
  Pointers pointers_;
};

}  // namespace permuted
