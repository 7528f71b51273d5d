#include "core/lower/padding.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/base/error.hpp"

namespace permuted {
namespace {

using numbers::Word;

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

void set_fill(const Permutation& permutation, const DType& dtype, StageValues& values) {
  const DefaultArithmetic arithmetic;
  const double value = permutation.fill;
  std::array<std::byte, sizeof values.fill> bytes{};
  if (const Format format = format_of(dtype); format != numbers::kNone && !is_integer(format)) {
    encode_row(format, permutation.saturates && can_saturate(format), &value, {bytes.data(), 0, 1});
  } else {
    const Word word = integer_fill(value, dtype);
    std::memcpy(bytes.data(), &word, sizeof word);
  }
  for (std::size_t i = dtype.bytes; i < bytes.size(); ++i) bytes.at(i) = bytes.at(i - dtype.bytes);
  std::memcpy(values.fill, bytes.data(), bytes.size());
}

void add_mask(Mask mask, Int limit, Problem& problem) {
  if (problem.stages.masks == kMaxMasks)
    reject("padded_shape: at most {} axes may be padded", kMaxMasks);
  problem.values.mask_limits[problem.stages.masks] = limit;
  problem.masks.at(problem.stages.masks++) = std::move(mask);
}

}  // namespace

PerAxis<Int> read_padding(const Permutation& given, Problem& problem) {
  const std::vector<Int>& padded = given.padded_shape;
  if (padded.empty()) {
    if (given.fill != 0)
      reject("fill: {} has nothing to fill, since there is no padded shape", given.fill);
    return {given.shape.begin(), given.shape.end()};
  }
  check_shape("padded_shape", padded);
  if (!std::ranges::equal(padded, given.shape, std::greater_equal())) {
    reject("padded_shape: ({}) must be at least the shape ({}) along each axis",
           fmt::join(padded, ", "), fmt::join(given.shape, ", "));
  }
  set_fill(given, problem.destination().dtype, problem.values);
  return {padded.begin(), padded.end()};
}

// A mask is the index along the padded axis.
void mask_padding(const Permutation& given, const Rearrangement& parts, const PerAxis<Int>& strides,
                  Problem& problem) {
  const Int bytes = problem.source().dtype.bytes;
  for (std::size_t axis = 0; axis < given.padded_shape.size(); ++axis) {
    if (given.padded_shape[axis] == given.shape[axis]) continue;
    PerAxis<Int> along(strides.size(), 0);
    along[axis] = bytes;
    add_mask({elementary_strides(along, parts.source, parts.extents), strides[axis] == 1},
             given.shape[axis] * bytes, problem);
    problem.source().reach = span_of("padded_shape", given.padded_shape, strides, bytes).bytes();
  }
}

// A mask is the offset within one whole run of the cropped axis, so that it also tells how much of
// a destination row is left.
void mask_crop(const PerAxis<Int>& uncropped, const Rearrangement& parts, Problem& problem) {
  const PerAxis<Int>& cropped = problem.result_shape;
  const Int bytes = problem.destination().dtype.bytes;
  PerAxis<Int> within = dense_strides(as_span(cropped));
  for (Int& stride : within) stride *= bytes;
  for (std::size_t axis = 0; axis < uncropped.size(); within[axis++] = 0) {
    if (uncropped[axis] == cropped[axis]) continue;
    add_mask({elementary_strides(within, parts.result, parts.extents), true},
             cropped[axis] * within[axis], problem);
    problem.stages.crops = true;
    problem.destination().reach = saturating_product(uncropped) * bytes;
  }
}

}  // namespace permuted
