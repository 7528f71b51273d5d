#include "core/expression/promotion.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace permuted {
namespace {

using enum numbers::Format;

// Each is before all that hold it.
constexpr std::array kNarrowestFirst{kBool,    kUint8,    kInt8,    kUint16, kInt16, kUint32,
                                     kInt32,   kUint64,   kInt64,   kE4M3,   kE5M2,  kE8M0,
                                     kFloat16, kBfloat16, kFloat32, kFloat64};

// Whether `wide` has every value of `narrow`. Both are integers, or neither is.
bool holds(Format wide, Format narrow) {
  if (wide == narrow || narrow == kBool) return true;
  if (is_integer(wide) && is_signed_integer(narrow) && !is_signed_integer(wide)) return false;
  return bytes_of(wide) > bytes_of(narrow) && !(wide == kFloat16 && narrow == kE8M0);
}

Format common_format(Format a, Format b) {
  if (is_integer(a) != is_integer(b)) return is_integer(a) ? b : a;
  const auto* found = std::ranges::find_if(kNarrowestFirst, [&](Format format) {
    return is_integer(format) == is_integer(a) && holds(format, a) && holds(format, b);
  });
  // No integer holds both a uint64 and a signed one.
  return found == kNarrowestFirst.end() ? kFloat64 : *found;
}

int kind_of(ValueType type) { return type.format == kBool ? 0 : type.is_whole() ? 1 : 2; }

}  // namespace

ValueType value_type_of(const DType& dtype, std::string_view field) {
  const Format format = format_of(dtype);
  if (format == kNone)
    reject<WrongType>("{}: the elements of {} are not numbers", field, dtype.name);
  return {format, is_complex(dtype)};
}

DType dtype_of(ValueType type) {
  return parse_dtype(type.is_complex ? fmt::format("complex{}", 16 * bytes_of(type.format))
                                     : std::string(name_of(type.format)));
}

ValueType promoted(ValueType a, ValueType b) {
  if (a.is_weak && !b.is_weak) std::swap(a, b);
  ValueType type{common_format(a.format, b.format), a.is_complex || b.is_complex, a.is_weak};
  if (a.is_weak != b.is_weak)
    type.format = kind_of(a) >= kind_of(b) ? a.format : strengthened(b).format;
  const bool keeps_halves = type.format == kFloat16 && (a.is_complex || !b.is_weak);
  if (type.is_complex && type.format != kFloat64 && !keeps_halves) type.format = kFloat32;
  return type;
}

ValueType strengthened(ValueType type) {
  return {type.is_weak && type.format == kFloat64 ? kFloat32 : type.format, type.is_complex};
}

ValueType as_real(ValueType type) {
  if (type.is_whole()) type.format = type.is_weak ? kFloat64 : kFloat32;
  return type;
}

Format arithmetic_format(ValueType type) {
  if (type.is_whole()) return type.format == kUint64 ? kUint64 : kInt64;
  return type.format == kFloat64 ? kFloat64 : kFloat32;
}

}  // namespace permuted
