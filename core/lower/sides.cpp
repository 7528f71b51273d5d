#include "core/lower/sides.hpp"

#include <fmt/format.h>

#include <bit>

#include "core/base/error.hpp"
#include "core/lower/overlap.hpp"

namespace permuted {

void check_rank(std::string_view field, std::span<const Int> list) {
  if (std::ssize(list) > kMaxRank)
    reject("{}: rank {} is over the limit of {}", field, list.size(), kMaxRank);
}

void check_shape(std::string_view field, std::span<const Int> shape) {
  check_rank(field, shape);
  for (const Int extent : shape) {
    if (extent < 0 || extent > kMaxElements)
      reject("{}: the extent {} is not between 0 and 2^40", field, extent);
  }
  if (saturating_product(shape) > kMaxElements)
    reject("{}: ({}) has more than the limit of 2^40 elements", field, fmt::join(shape, ", "));
}

PerAxis<Int> strides_of(std::string_view field, std::span<const Int> shape,
                        std::span<const Int> given) {
  check_rank(field, given);
  if (!given.empty() && given.size() != shape.size()) {
    reject("{}: ({}) has {} entries, but the shape ({}) needs {}", field, fmt::join(given, ", "),
           given.size(), fmt::join(shape, ", "), shape.size());
  }
  PerAxis<Int> strides =
      given.empty() ? dense_strides(shape) : PerAxis<Int>(given.begin(), given.end());
  const bool is_empty = saturating_product(shape) == 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1 || is_empty) strides[i] = 0;
  }
  return strides;
}

Span span_of(std::string_view field, std::span<const Int> shape, const PerAxis<Int>& strides,
             Int element_bytes) {
  if (saturating_product(shape) == 0) return {};
  Span span{.begin = 0, .end = element_bytes};
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const Int size = std::abs(std::max(strides[i], -kMaxSpanBytes));
    const Int reach = saturating_product(size, (shape[i] - 1) * element_bytes);
    if (reach > kMaxSpanBytes - span.bytes())
      reject("{}: ({}) reach over more than the limit of 2^48 bytes", field,
             fmt::join(strides, ", "));
    (strides[i] < 0 ? span.begin : span.end) += strides[i] < 0 ? -reach : reach;
  }
  return span;
}

Int checked_alignment(std::string_view field, Int alignment, const DType& dtype) {
  if (alignment == 0) return kFullAlignment;
  if (alignment < dtype.alignment || !std::has_single_bit(static_cast<std::uint64_t>(alignment)))
    reject("{}: {} must be a power of two, and at least {} for {}", field, alignment,
           dtype.alignment, dtype.name);
  return std::min(alignment, kFullAlignment);
}

void place_view(View& view, const std::string& field, std::span<const Int> shape,
                const PerAxis<Int>& strides, Int alignment) {
  view.span = span_of(field + "strides", shape, strides, view.dtype.bytes);
  view.alignment = checked_alignment(field + "alignment", alignment, view.dtype);
}

bool broadcasts(std::span<const Int> shape, std::span<const Int> target,
                std::span<const Int> alternative) {
  if (shape.size() > target.size()) return false;
  for (std::size_t i = 0, axis = target.size() - shape.size(); i < shape.size(); ++i, ++axis) {
    const bool is_alternative = !alternative.empty() && shape[i] == alternative[axis];
    if (shape[i] != 1 && shape[i] != target[axis] && !is_alternative) return false;
  }
  return true;
}

PerAxis<Int> elementary_strides(const PerAxis<Int>& strides,
                                const PerAxis<Rearrangement::Group>& groups,
                                const PerAxis<Int>& extents) {
  PerAxis<Int> elementary(extents.size(), 0);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    Int inside = 1;
    for (auto axis = groups[i].rbegin(); axis != groups[i].rend();
         inside = saturating_product(inside, extents[*axis++]))
      elementary[*axis] = strides[i] * inside;
  }
  return elementary;
}

void keep_moving_axes(const PerAxis<Int>& extents, Problem& problem) {
  const auto drop_idle = [&](PerAxis<Int>& list) {
    for (auto axis = std::ssize(list); axis-- > 0;) {
      if (extents[axis] == 1) list.erase(list.begin() + axis);
    }
  };
  drop_idle(problem.shape = extents);
  for (int offset = 0; offset < kMaxOffsets; ++offset) drop_idle(problem.strides_of(offset));
}

void make_empty(Problem& problem) {
  for (View& view : problem.operands) view.strides.clear();
  problem.shape = problem.source().strides = problem.destination().strides = {0};
}

void check_destination(std::span<const Int> given, const Problem& problem) {
  PerAxis<Int> shape = problem.shape;
  View view = problem.destination();
  for (const auto& [extent, stride] : problem.page_steps(kDestination)) {
    shape.push_back(extent);
    view.strides.push_back(stride / problem.destination().dtype.bytes);
  }
  const Overlap overlap = overlap_within(shape, view);
  if (overlap == Overlap::kNo) return;
  reject(
      "destination_strides: with ({}), the shape ({}) overlaps itself{}; each element needs its "
      "own place",
      fmt::join(given, ", "), fmt::join(problem.result_shape, ", "), doubt_of(overlap));
}

}  // namespace permuted
