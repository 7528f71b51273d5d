// The types of an expression's values, and how two combine. The rules are PyTorch's, extended to
// the pairs that it refuses.
#pragma once

#include "core/expression/formats.hpp"

namespace permuted {

struct ValueType {
  Format format;
  bool is_complex = false;
  // It comes from numbers alone. It then has the widest format of its kind, but widens no array.
  bool is_weak = false;

  [[nodiscard]] bool is_whole() const { return is_integer(format); }
};

// Refuses a type whose elements are not numbers. `field` names it in the error.
ValueType value_type_of(const DType& dtype, std::string_view field);
DType dtype_of(ValueType type);

ValueType promoted(ValueType a, ValueType b);

// The type of an array that holds such values. For a weak type, that is the default of its kind.
ValueType strengthened(ValueType type);

// The type of a quotient, or of a function such as sqrt.
ValueType as_real(ValueType type);

// The format in which values of this type are computed.
Format arithmetic_format(ValueType type);

}  // namespace permuted
