#include "tests/support/cases/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>

namespace permuted::test {
namespace {

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

struct SmallFloat {
  int bits;
  bool has_infinity;
  std::vector<double> values;  // By code, up to the first that is not finite, as if it were.

  SmallFloat(int exponent_bits, int mantissa_bits, bool infinity)
      : bits(1 + exponent_bits + mantissa_bits), has_infinity(infinity) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const int unit = 1 << mantissa_bits;
    for (int code = 0; code <= sign() - (infinity ? unit : 1); ++code)
      values.push_back(std::ldexp(code < unit ? code : unit + code % unit,
                                  std::max(code / unit, 1) - bias - mantissa_bits));
  }

  [[nodiscard]] int sign() const { return 1 << (bits - 1); }
  [[nodiscard]] int overflow() const { return static_cast<int>(values.size()) - 1; }

  [[nodiscard]] double decode(int code) const {
    const int size = code % sign();
    const double value = size < overflow()                    ? values[size]
                         : size == overflow() && has_infinity ? INFINITY
                                                              : NAN;
    return code < sign() ? value : -value;
  }

  [[nodiscard]] int encode(double value, bool saturates) const {
    if (std::isnan(value)) return sign() - 1;
    const double size = std::abs(value);
    auto code =
        static_cast<int>(std::upper_bound(values.begin(), values.end(), size) - values.begin()) - 1;
    if (code < overflow()) {
      const double tie = (values[code] + values[code + 1]) / 2;
      if (size > tie || (size == tie && code % 2 == 1)) ++code;
    }
    return std::min(code, overflow() - (saturates && bits == 8 ? 1 : 0)) +
           (std::signbit(value) ? sign() : 0);
  }
};

const std::map<std::string, SmallFloat>& small_floats() {
  static const std::map<std::string, SmallFloat> kAll{{"float16", {5, 10, true}},
                                                      {"bfloat16", {8, 7, true}},
                                                      {"float8_e4m3fn", {4, 3, false}},
                                                      {"float8_e5m2", {5, 2, true}}};
  return kAll;
}

template <class T>
void write_integer(double value, bool saturates, std::byte* to) {
  double whole = std::isnan(value) ? 0 : std::nearbyint(value);
  if (saturates)
    whole = std::clamp<double>(whole, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  write(static_cast<T>(std::abs(whole) < 0x1p62 ? static_cast<std::int64_t>(whole) : 0), to);
}

}  // namespace

double read_number(const std::string& dtype, const std::byte* from) {
  if (dtype == "float64") return read<double>(from);
  if (dtype == "float32") return read<float>(from);
  if (dtype == "int32") return read<std::int32_t>(from);
  if (dtype == "int8") return read<std::int8_t>(from);
  if (dtype == "uint8") return read<std::uint8_t>(from);
  const SmallFloat& format = small_floats().at(dtype);
  return format.decode(format.bits == 8 ? read<std::uint8_t>(from) : read<std::uint16_t>(from));
}

void write_number(const std::string& dtype, double value, bool saturates, std::byte* to) {
  if (dtype == "float64") return std::isnan(value) ? write(INT64_MAX, to) : write(value, to);
  if (dtype == "float32")
    return std::isnan(value) ? write(INT32_MAX, to) : write(static_cast<float>(value), to);
  if (dtype == "int32") return write_integer<std::int32_t>(value, saturates, to);
  if (dtype == "int8") return write_integer<std::int8_t>(value, saturates, to);
  if (dtype == "uint8") return write_integer<std::uint8_t>(value, saturates, to);
  const SmallFloat& format = small_floats().at(dtype);
  const int code = format.encode(value, saturates);
  std::memcpy(to, &code, format.bits / 8);
}

void write_telling_number(const std::string& dtype, int index, std::byte* to) {
  if (dtype != "float64" && dtype != "float32" && dtype != "int32")
    return void(std::memcpy(to, &index, dtype.ends_with("16") ? 2 : 1));
  const std::vector<double>& values = std::next(small_floats().begin(), index % 4)->second.values;
  const std::size_t code =
      (values.size() - 2) - static_cast<std::size_t>(index / 24) * 7 % (values.size() - 1);
  double value = (values[code] + values[code + 1]) / 2;
  if (dtype == "int32" && index % 4 == 0)
    value = std::ldexp(257 + index / 24 % 128 * 2, index / 24 % 23);
  const int step = index / 4 % 3 - 1;
  value = dtype == "int32" ? value + step
                           : value * (1 + step * (dtype == "float32" ? 0x1p-23 : 0x1p-52));
  write_number(dtype, index / 12 % 2 == 0 ? value : -value, true, to);
}

}  // namespace permuted::test
