// Small integer helpers, and the limits on a Problem.
#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <iterator>
#include <limits>
#include <span>
#include <utility>

namespace permuted {

using Int = std::int64_t;

// A list with one item for each axis. At the usual ranks it stays off the heap.
template <class T>
using PerAxis = boost::container::small_vector<T, 8>;

constexpr Int kMaxRank = 64;
constexpr Int kMaxElements = Int{1} << 40;
constexpr Int kMaxSpanBytes = Int{1} << 48;

constexpr Int kKiB = 1024;
constexpr Int kMiB = 1024 * kKiB;
constexpr Int kGiB = 1024 * kMiB;

// For a >= 0 and b > 0.
constexpr Int ceil_div(Int a, Int b) { return (a + b - 1) / b; }
constexpr Int round_up(Int a, Int b) { return ceil_div(a, b) * b; }

// The largest power of two that divides `value`, up to `cap`, which must be a power of two.
constexpr Int power_of_two_in(Int value, Int cap) {
  const auto bits = static_cast<std::uint64_t>(value) | static_cast<std::uint64_t>(cap);
  return static_cast<Int>(bits & (0 - bits));
}

// For factors that are not negative. An overflow gives a value above every limit.
constexpr Int saturating_product(Int a, Int b) {
  Int product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<Int>::max() : product;
}

template <class Extents>
constexpr Int saturating_product(const Extents& extents) {
  Int product = 1;
  for (const Int extent : extents) product = saturating_product(product, extent);
  return product;
}

// Row-major strides, in elements.
inline PerAxis<Int> dense_strides(std::span<const Int> shape) {
  PerAxis<Int> strides(shape.size());
  Int stride = 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride = saturating_product(stride, shape[i]);
  }
  return strides;
}

}  // namespace permuted
