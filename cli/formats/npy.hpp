// The header of NumPy's .npy files, versions 1 to 3.
#pragma once

#include <optional>
#include <permuted/permutation.hpp>
#include <span>
#include <string>
#include <string_view>

#include "core/base/dtype.hpp"

namespace permuted {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  // A Python literal as in the file, such as '>f4' with its quotes, or a list of fields. Elements
  // are moved whole, so the output keeps it.
  std::string descr;
  bool is_utf8 = false;  // Version 3 has that for the names of fields. The others have Latin-1.
  DType dtype;           // Plain bits of that width, if NumPy's is not among ours or is big-endian.
  std::optional<DType> unswapped;  // For big-endian numbers: their type once they are swapped.
  bool is_fortran_order = false;
  std::vector<Int> shape;
  Int data_offset = 0;

  // The array as the source of a Permutation.
  [[nodiscard]] Permutation as_source() const;
};

// Takes the whole file, and checks that all of its data is there. `name` is for errors.
NpyHeader parse_npy(std::string_view name, std::string_view file);

// Refuses an output whose name promises another format, whose readers would fail or misread it.
void check_npy_name(const std::string& path);

// With its quotes. A type that NumPy lacks is written as raw bytes, as ml_dtypes does.
std::string npy_descr(const DType& dtype);

// The header of a C-order array.
std::string format_npy_header(std::string_view descr, std::span<const Int> shape,
                              bool is_utf8 = false);

}  // namespace permuted
