// The formats of numbers, as the host names, reads and writes them.
#pragma once

#include <array>
#include <cfenv>
#include <cstddef>

#include "core/base/dtype.hpp"
#include "kernels_templates/expression/host_math.cuh"
#include "kernels_templates/stages/values.cuh"

#define PERMUTED_INLINE inline
#include "kernels_templates/expression/values.cuh"

namespace permuted {

using numbers::Format;

inline bool is_complex(const DType& dtype) { return dtype.name.starts_with("complex"); }
inline bool is_opaque(const DType& dtype) { return dtype.name.starts_with("bits"); }

// The dtype of one real number of this format.
std::string_view name_of(numbers::Format format);

// The format of a dtype, or of its parts if it is complex. kNone for a type that cannot be cast.
numbers::Format format_of(const DType& dtype);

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
double decode_number(numbers::Format format, const std::byte* number);

}  // namespace permuted
