// The header of NumPy's .npy files, versions 1 to 3.
#pragma once

#include <permuted/permutation.hpp>
#include <span>
#include <string>
#include <string_view>

#include "core/base/dtype.hpp"

namespace permuted {

struct NpyHeader {
  // As in the file, such as ">f4". Elements are moved whole, so the output keeps it, byte order
  // too.
  std::string descr;
  DType dtype;  // Plain bits of that width, if NumPy's is not among ours or is big-endian.
  bool is_fortran_order = false;
  std::vector<Int> shape;
  Int data_offset = 0;

  // The array as the source of a Permutation.
  [[nodiscard]] Permutation as_source() const;
};

// Takes the whole file, and checks that all of its data is there. `name` is for errors.
NpyHeader parse_npy(std::string_view name, std::string_view file);

// A type that NumPy lacks is written as raw bytes, as ml_dtypes does.
std::string npy_descr(const DType& dtype);

// The header of a C-order array.
std::string format_npy_header(std::string_view descr, std::span<const Int> shape);

}  // namespace permuted
