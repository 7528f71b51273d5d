#include "core/lower/nibbles.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/lower/sides.hpp"
#include "core/lower/strided.hpp"

namespace permuted {
namespace {

void check_only_moves(const Permutation& given, const DType& container) {
  if (given.bits != 4) reject("bits: {} must be 4, or be left out", given.bits);
  const auto has = [](const Operand& factor) { return factor.value || !factor.dtype.empty(); };
  const bool casts =
      !given.destination_dtype.empty() && parse_dtype(given.destination_dtype) != container;
  const std::array<std::pair<bool, std::string_view>, 7> others{{
      {casts, "a cast, or a destination of another type"},
      {has(given.scale) || has(given.bias) || given.beta != 0 || given.beta_imaginary != 0,
       "a scale, a bias or a beta"},
      {given.conjugates, "conjugation, or a conjugated view"},
      {!given.padded_shape.empty(), "padding"},
      {!(given.source_layout.empty() && given.destination_layout.empty()), "a layout"},
      {given.pages.has_value(), "pages"},
      {given.in_place, "in_place"},
  }};
  for (const auto& [is_used, name] : others) {
    if (is_used) reject("bits: 4-bit elements are only moved, so it cannot go with {}", name);
  }
  check_shape("shape", given.shape);
  if (given.shape.empty()) reject("bits: it unpacks the last axis, but the shape has no axis");
}

// From strides in containers.
std::vector<Int> strides_in_nibbles(std::string_view field, std::span<const Int> shape,
                                    std::span<const Int> given, const DType& container) {
  const PerAxis<Int> strides = strides_of(field, shape, given);
  // An empty tensor spans nothing, and any other must not be too wide to double.
  if (span_of(field, shape, strides, container.bytes).bytes() == 0) return {};
  if (shape.back() > 1 && strides.back() != 1) {
    reject("{}: with bits, the last axis must be contiguous, but ({}) do not end with 1", field,
           fmt::join(given, ", "));
  }
  std::vector<Int> result;
  result.reserve(strides.size());
  for (const Int stride : strides) result.push_back(stride * 2 * container.bytes);
  result.back() = 1;
  return result;
}

// Returns the shape in containers.
PerAxis<Int> packed_shape(PerAxis<Int> shape, const DType& container) {
  const Int held = 2 * container.bytes;
  if (shape.back() % held != 0) {
    reject<SizesDoNotFit>(
        "bits: the result's last axis has {} values, but must fill whole elements of {}, with {} "
        "each",
        shape.back(), container.name, held);
  }
  shape.back() /= held;
  return shape;
}

// Returns whether it could.
bool regroup_as_bytes(Problem& problem) {
  PerAxis<Int>& from = problem.source().strides;
  PerAxis<Int>& to = problem.destination().strides;
  const Int pairs = std::ranges::find(to, 1) - to.begin();
  if (from[pairs] != 1 || problem.shape[pairs] % 2 != 0) return false;
  for (PerAxis<Int>* strides : {&from, &to}) {
    for (Int& stride : *strides) stride /= 2;
    (*strides)[pairs] = 1;
  }
  problem.shape[pairs] /= 2;
  if (problem.shape[pairs] == 1) {
    for (PerAxis<Int>* list : {&problem.shape, &from, &to}) list->erase(list->begin() + pairs);
  }
  return true;
}

}  // namespace

// It first lowers the problem as if each nibble were a byte.
Problem lower_nibbles(const Permutation& permutation) {
  const DType container = parse_dtype(permutation.dtype);
  check_only_moves(permutation, container);
  Permutation unpacked = permutation;
  unpacked.dtype = "uint8";
  unpacked.destination_dtype.clear();
  unpacked.shape.back() *= 2 * container.bytes;
  unpacked.source_strides = strides_in_nibbles("source_strides", permutation.shape,
                                               permutation.source_strides, container);
  unpacked.destination_strides.clear();
  Problem problem = lower_strided(unpacked);
  if (problem.result_shape.empty()) reject("bits: it packs the last axis, but the result has none");
  const PerAxis<Int> result_shape = packed_shape(problem.result_shape, container);
  if (!permutation.destination_strides.empty()) {
    unpacked.destination_strides = strides_in_nibbles("destination_strides", as_span(result_shape),
                                                      permutation.destination_strides, container);
    problem = lower_strided(unpacked);
  }
  problem.result_shape = result_shape;
  for (View* side : {&problem.source(), &problem.destination()})
    side->span = {side->span.begin / 2, side->span.end / 2};
  problem.stages.has_nibbles = problem.elements() > 0 && !regroup_as_bytes(problem);
  return problem;
}

}  // namespace permuted
