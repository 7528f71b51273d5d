// The inputs of an expression, as a command is given them.
#pragma once

#include <list>

#include "cli/formats/npy_array.hpp"
#include "core/request/evaluation_fields.hpp"

namespace permuted {

// Each entry is NAME=VALUE.
struct InputFlags {
  std::vector<std::string> values;  // A number, a .npy file, or DTYPE:SHAPE[:STRIDES].
  std::vector<std::string> axes;    // The array is seen through these, as in numpy.transpose.
  std::vector<std::string> dtypes;  // For a file whose type NumPy has no name for.
};

class GivenInputs {
 public:
  // Adds them to the Evaluation.
  GivenInputs(const InputFlags& flags, Evaluation& evaluation);

  // Into the files, which last as long as this. Null for an array that is not a file.
  [[nodiscard]] const std::vector<const void*>& arrays() const { return arrays_; }

  [[nodiscard]] Inputs files() const;

 private:
  void read_array(const std::string& text, bool has_own_dtype, Evaluation::Input& input);

  std::list<NpyArray> files_;
  std::vector<const void*> arrays_;
};

}  // namespace permuted
