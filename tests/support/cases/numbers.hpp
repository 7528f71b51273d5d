// The oracle for casts. It works on values, and searches for the nearest, so it shares no bit trick
// with the product.
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace permuted::test {

inline const std::vector<std::string> kNumberTypes{
    "float64", "float32", "float16", "bfloat16",      "float8_e4m3fn", "float8_e5m2",
    "uint8",   "int8",    "int32",   "bool",          "int16",         "int64",
    "uint16",  "uint32",  "uint64",  "float8_e8m0fnu"};

// It holds each value of those types.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

Number read_number(const std::string& dtype, const std::byte* from);
void write_number(const std::string& dtype, Number value, bool saturates, std::byte* to);

// For an index below 65536: every value of a narrow type, and for a wide one those on and beside
// the ties of the narrower types, and the ends of their ranges.
void write_telling_number(const std::string& dtype, int index, std::byte* to);

}  // namespace permuted::test
