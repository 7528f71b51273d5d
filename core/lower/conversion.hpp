// Which casts there are, and how the CPU reads and writes their numbers.
#pragma once

#include <array>
#include <cfenv>
#include <permuted/permutation.hpp>

#include "core/base/dtype.hpp"
#include "kernels_templates/stages/host_math.cuh"
#include "kernels_templates/stages/values.cuh"

#define PERMUTED_INLINE inline
#include "kernels_templates/stages/numbers.cuh"

namespace permuted {

// What happens to each element's value.
struct Conversion {
  numbers::Format from = numbers::kNone;  // None if elements are moved as they are.
  numbers::Format to = numbers::kNone;
  bool is_complex = false;
  bool conjugates = false;
  bool saturates = false;
  bool accumulates = false;  // Beta is not zero.
  bool has_complex_factors = false;
  bool truncates = false;

  [[nodiscard]] bool exists() const { return from != numbers::kNone; }
  [[nodiscard]] int parts() const { return is_complex ? 2 : 1; }
  bool operator==(const Conversion&) const = default;
};

struct ConversionSwitch {
  bool Conversion::*member;
  std::string_view name;  // In the Protobuf message, and in CamelCase among a kernel's constants.
  std::string_view word;  // In a Class's text, by which stored tuning is found.
};

inline constexpr auto kConversionSwitches = std::to_array<ConversionSwitch>({
    {&Conversion::is_complex, "is_complex", "complex"},
    {&Conversion::conjugates, "conjugates", "conjugate"},
    {&Conversion::saturates, "saturates", "saturate"},
    {&Conversion::accumulates, "accumulates", "accumulate"},
    {&Conversion::has_complex_factors, "has_complex_factors", "complex_factors"},
    {&Conversion::truncates, "truncates", "truncate"},
});

// The dtype of one real number of this format.
std::string_view name_of(numbers::Format format);

// The format of a dtype, or of its parts if it is complex. kNone for a type that cannot be cast.
numbers::Format format_of(const DType& dtype);

// The format of a factor that is a tensor, or none for a number. Refuses any other type.
numbers::Format factor_format(std::string_view field, const Operand& factor);

// Refuses a pair of types that is not supported.
Conversion conversion_of(const Permutation& permutation, const DType& from, const DType& to,
                         bool has_factors);

// Refuses a value that an integer type cannot hold.
void set_fill(const Permutation& permutation, const DType& dtype, StageValues& values);

// Calls visit with the format as a constant.
template <int kFormat = numbers::kFloat64, class Visit>
void with_format(numbers::Format format, Visit visit) {
  if (format == kFormat)
    return visit(std::integral_constant<numbers::Format, static_cast<numbers::Format>(kFormat)>());
  if constexpr (kFormat + 1 < numbers::kFormatCount) with_format<kFormat + 1>(format, visit);
}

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

void encode_row(numbers::Format format, bool saturates, const double* values, const NumberRow& row);

}  // namespace permuted
