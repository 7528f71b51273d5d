#include "core/expression/formats.hpp"

#include <cstring>

namespace permuted {
namespace {

using numbers::HostMath;
using numbers::Word;
using enum numbers::Format;

constexpr std::array<std::string_view, kFormatCount> kFormatNames{
    "none",        "float64", "float32", "float16", "bfloat16",      "float8_e4m3fn",
    "float8_e5m2", "uint8",   "int8",    "int32",   "bool",          "int16",
    "int64",       "uint16",  "uint32",  "uint64",  "float8_e8m0fnu"};

}  // namespace

std::string_view name_of(Format format) { return kFormatNames.at(format); }

Format format_of(const DType& dtype) {
  if (is_complex(dtype))
    return dtype.bytes == 4 ? kFloat16 : dtype.bytes == 8 ? kFloat32 : kFloat64;
  const auto* name = std::ranges::find(kFormatNames, dtype.name);
  return name == kFormatNames.end() ? kNone : static_cast<Format>(name - kFormatNames.begin());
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

double decode_number(Format format, const std::byte* number) {
  Word bits = 0;
  std::memcpy(&bits, number, bytes_of(format));
  double value = 0;
  with_format(format, [&](auto constant) {
    value = numbers::decode<HostMath, constant.value, double>(bits);
  });
  return value;
}

}  // namespace permuted
