// Which casts there are, and how the CPU does them.
#pragma once

#include <permuted/permutation.hpp>

#include "core/dtype.hpp"
#include "core/stages.hpp"

namespace permuted {

// The dtype of one real number of this format.
std::string_view name_of(numbers::Format format);

// Refuses a pair of types, or a scale or bias, that is not supported.
Conversion conversion_of(const Permutation& permutation, const DType& from, const DType& to);

// Refuses a value that an integer type cannot hold.
void set_fill(double value, const DType& dtype, StageValues& values);

// `count` numbers, `stride` bytes apart.
struct NumberRow {
  std::byte* first;
  Int stride;
  Int count;
};

// A double holds every value of every format.
void decode_row(numbers::Format format, const NumberRow& row, double* values);
void encode_row(numbers::Format format, bool saturates, const double* values, const NumberRow& row);

}  // namespace permuted
