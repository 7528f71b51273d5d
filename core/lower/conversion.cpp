#include "core/lower/conversion.hpp"

#include <cmath>
#include <cstring>

#include "core/base/error.hpp"

namespace permuted {
namespace {

using numbers::Format;
using numbers::HostMath;
using numbers::Word;
using enum numbers::Format;

constexpr std::array<std::string_view, kFormatCount> kFormatNames{
    "none",        "float64", "float32", "float16", "bfloat16",      "float8_e4m3fn",
    "float8_e5m2", "uint8",   "int8",    "int32",   "bool",          "int16",
    "int64",       "uint16",  "uint32",  "uint64",  "float8_e8m0fnu"};

bool is_complex(const DType& dtype) { return dtype.name.starts_with("complex"); }
bool is_opaque(const DType& dtype) { return dtype.name.starts_with("bits"); }

Word integer_fill(double value, const DType& dtype) {
  if (is_opaque(dtype) && value != 0)
    reject("fill: {} must be 0 for elements of an unknown type; view them as integers", value);
  // The fill arrives as a double, so from 2^53 on it may be a rounded form of the integer meant.
  if (dtype.bytes == 8 && std::abs(value) >= 0x1p53)
    reject("fill: {} must be less than 2^53 in size, to be exact in {}", value, dtype.name);
  const int bits = dtype.name == "bool" ? 1 : static_cast<int>(std::min<Int>(8 * dtype.bytes, 64));
  const bool is_signed = dtype.name.starts_with("int");
  const double end = std::ldexp(1, is_signed ? bits - 1 : bits);
  if (value != std::floor(value) || value >= end || value < (is_signed ? -end : 0))
    reject("fill: {} is not a value of {}", value, dtype.name);
  return is_signed ? static_cast<Word>(static_cast<Int>(value)) : static_cast<Word>(value);
}

}  // namespace

std::string_view name_of(Format format) { return kFormatNames.at(format); }

Format format_of(const DType& dtype) {
  if (is_complex(dtype))
    return dtype.bytes == 4 ? kFloat16 : dtype.bytes == 8 ? kFloat32 : kFloat64;
  const auto* name = std::ranges::find(kFormatNames, dtype.name);
  return name == kFormatNames.end() ? kNone : static_cast<Format>(name - kFormatNames.begin());
}

Format factor_format(std::string_view field, const Operand& factor) {
  if (factor.dtype.empty()) {
    if (!factor.shape.empty() || !factor.strides.empty())
      reject<WrongType>("{}.dtype: a tensor needs one", field);
    return kNone;
  }
  if (factor.value) reject("{}: give either a number or a tensor, not both", field);
  const DType dtype = parse_dtype(factor.dtype);
  const Format format = format_of(dtype);
  if (format == kNone || is_integer(format) || is_complex(dtype))
    reject<WrongType>("{}.dtype: {} must be a real floating type", field, dtype.name);
  return format;
}

Conversion conversion_of(const Permutation& permutation, const DType& from, const DType& to,
                         bool has_factors) {
  if (permutation.conjugates && is_opaque(from))
    reject("conjugates: the elements are of an unknown type, or have their bytes swapped");
  Conversion conversion{
      .from = format_of(from),
      .to = format_of(to),
      .is_complex = is_complex(from),
      .conjugates = permutation.conjugates && is_complex(from),
      .accumulates = permutation.beta != 0 || permutation.beta_imaginary != 0,
      .has_complex_factors = permutation.scale_imaginary != 0 || permutation.beta_imaginary != 0};
  has_factors |= conversion.accumulates || conversion.has_complex_factors;
  if (from.name == to.name && !has_factors && !conversion.conjugates) return {};
  if (conversion.from == kNone || conversion.to == kNone || is_complex(from) != is_complex(to)) {
    reject<WrongType>(
        "destination_dtype: {} cannot be converted to {}; casts are among the real types or among "
        "the complex ones, and only numbers take a scale, a bias or a beta",
        from.name, to.name);
  }
  if (is_complex(from) && (permutation.bias.value || !permutation.bias.dtype.empty()))
    reject<WrongType>("dtype: {} is complex, so it takes no bias", from.name);
  if (conversion.has_complex_factors && !is_complex(from))
    reject<WrongType>("dtype: {} is real, so it takes no complex scale or beta", from.name);
  if (permutation.scale_imaginary != 0 && !permutation.scale.value)
    reject("scale_imaginary: it goes with a scale that is a number, which is its real part");
  conversion.saturates = permutation.saturates && can_saturate(conversion.to);
  conversion.truncates = permutation.truncates && is_integer(conversion.to) &&
                         conversion.to != kBool && (has_factors || !is_integer(conversion.from));
  return conversion;
}

void set_fill(const Permutation& permutation, const DType& dtype, StageValues& values) {
  const DefaultArithmetic arithmetic;
  const double value = permutation.fill;
  std::array<std::byte, sizeof values.fill> bytes{};
  if (const Format format = format_of(dtype); format != kNone && !is_integer(format)) {
    encode_row(format, permutation.saturates && can_saturate(format), &value, {bytes.data(), 0, 1});
  } else {
    const Word word = integer_fill(value, dtype);
    std::memcpy(bytes.data(), &word, sizeof word);
  }
  for (std::size_t i = dtype.bytes; i < bytes.size(); ++i) bytes.at(i) = bytes.at(i - dtype.bytes);
  std::memcpy(values.fill, bytes.data(), bytes.size());
}

void encode_row(Format format, bool saturates, const double* values, const NumberRow& row) {
  with_format(format, [&](auto constant) {
    for (Int i = 0; i < row.count; ++i) {
      const Word bits = saturates ? numbers::encode<HostMath, constant.value, true>(values[i])
                                  : numbers::encode<HostMath, constant.value, false>(values[i]);
      std::memcpy(row.first + i * row.stride, &bits, bytes_of(constant));
    }
  });
}

}  // namespace permuted
