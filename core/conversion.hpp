// Which casts there are, and how the CPU does them.
#pragma once

#include <cfenv>
#include <permuted/permutation.hpp>

#include "core/dtype.hpp"
#include "core/stages.hpp"

namespace permuted {

// The dtype of one real number of this format.
std::string_view name_of(numbers::Format format);

// Refuses a pair of types, or a scale or bias, that is not supported.
Conversion conversion_of(const Permutation& permutation, const DType& from, const DType& to);

// Refuses a value that an integer type cannot hold.
void set_fill(const Permutation& permutation, const DType& dtype, StageValues& values);

// Gives this thread IEEE arithmetic for as long as it lives. A program may have asked for
// subnormals to be flushed, or for another rounding, and casts must not follow that.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&saved_); }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;

 private:
  std::fenv_t saved_{};
};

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
