#include "tests/support/cases/numbers.hpp"

#include <algorithm>
#include <array>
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

  [[nodiscard]] int encode(Number value, bool saturates) const {
    if (std::isnan(value)) return sign() - 1;
    const Number size = std::abs(value);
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

// For "int8" to "uint64". Zero for any other type.
int bits_of_integer(const std::string& dtype) {
  const std::size_t at = dtype.find("int");
  return at == std::string::npos ? 0 : std::stoi(dtype.substr(at + 3));
}

void write_integer(const std::string& dtype, Number value, bool saturates, std::byte* to) {
  const int bits = bits_of_integer(dtype);
  const Number count = std::ldexp(Number{1}, bits);
  const Number lowest = dtype[0] == 'u' ? 0 : -count / 2;
  Number whole = std::isnan(value) ? 0 : std::nearbyint(value);
  if (saturates) whole = std::clamp(whole, lowest, lowest + count - 1);
  if (std::abs(whole) >= (bits == 64 ? 0x1p64 : 0x1p62)) whole = 0;
  whole = std::fmod(whole, count);
  const auto word = static_cast<std::uint64_t>(whole < 0 ? whole + count : whole);
  std::memcpy(to, &word, bits / 8);
}

// PyTorch's rule: the nearest power of two, with ties upward, except at the very bottom.
int encode_e8m0(Number value, bool saturates) {
  if (std::isnan(value)) return 255;
  const Number size = std::abs(value);
  int code = size > 0x1p-127 ? 1 : 0;
  while (code > 0 && code < 255 && size >= std::ldexp(Number{1.5}, code - 127)) ++code;
  return std::min(code, saturates ? 254 : 255);
}

// On and beside powers of two, and the ties of each float.
void write_telling_integer(const std::string& dtype, int index, std::byte* to) {
  const int power = index / 6 % 65;
  const int tie = std::array{0, 1, 3, 4, 8, 11, 24, 53, 2, 7}[index / 6 / 65 % 10];
  const Number half_step = tie > 0 && tie <= power ? std::ldexp(Number{1}, power - tie) : 0;
  const Number value = std::ldexp(Number{1}, power) + half_step + index % 3 - 1;
  write_integer(dtype, index / 3 % 2 == 0 ? value : -value, bits_of_integer(dtype) == 64, to);
}

}  // namespace

Number read_number(const std::string& dtype, const std::byte* from) {
  if (dtype == "float64") return read<double>(from);
  if (dtype == "float32") return read<float>(from);
  const int byte = read<std::uint8_t>(from);
  if (dtype == "bool") return byte == 0 ? 0 : 1;
  if (dtype == "float8_e8m0fnu") return byte == 255 ? NAN : std::ldexp(1.0, byte - 127);
  if (const int bits = bits_of_integer(dtype); bits > 0) {
    std::uint64_t word = 0;
    std::memcpy(&word, from, bits / 8);
    const bool is_negative = dtype[0] == 'i' && word >> (bits - 1) != 0;
    return word - (is_negative ? std::ldexp(Number{1}, bits) : 0);
  }
  const SmallFloat& format = small_floats().at(dtype);
  return format.decode(format.bits == 8 ? byte : read<std::uint16_t>(from));
}

void write_number(const std::string& dtype, Number value, bool saturates, std::byte* to) {
  if (dtype == "float64")
    return std::isnan(value) ? write(INT64_MAX, to) : write(static_cast<double>(value), to);
  if (dtype == "float32")
    return std::isnan(value) ? write(INT32_MAX, to) : write(static_cast<float>(value), to);
  if (dtype == "bool") return write(value != 0, to);
  if (dtype == "float8_e8m0fnu") return write<std::uint8_t>(encode_e8m0(value, saturates), to);
  if (bits_of_integer(dtype) > 0) return write_integer(dtype, value, saturates, to);
  const SmallFloat& format = small_floats().at(dtype);
  const int code = format.encode(value, saturates);
  std::memcpy(to, &code, format.bits / 8);
}

void write_telling_number(const std::string& dtype, int index, std::byte* to) {
  if (bits_of_integer(dtype) > 8) return write_telling_integer(dtype, index, to);
  if (dtype != "float64" && dtype != "float32")
    return void(std::memcpy(to, &index, dtype.ends_with("16") ? 2 : 1));
  const std::vector<double>& values = std::next(small_floats().begin(), index % 4)->second.values;
  const std::size_t code =
      (values.size() - 2) - static_cast<std::size_t>(index / 24) * 7 % (values.size() - 1);
  double value = (values[code] + values[code + 1]) / 2;
  // The ends of the integers' ranges, and the ties of e8m0.
  if (index % 4 == 0 && index / 24 < 560)
    value = std::ldexp(index / 24 < 280 ? 1 : 1.5, index / 24 % 280 - 150);
  const int step = index / 4 % 3 - 1;
  value *= 1 + step * (dtype == "float32" ? 0x1p-23 : 0x1p-52);
  write_number(dtype, index / 12 % 2 == 0 ? value : -value, true, to);
}

}  // namespace permuted::test
