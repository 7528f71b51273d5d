#include "core/problem.hpp"

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "core/error.hpp"
#include "core/layout_views.hpp"
#include "core/overlap.hpp"
#include "core/pattern.hpp"

namespace permuted {
namespace {

// Comes first for every list, since later messages quote lists whole.
void check_rank(std::string_view field, std::span<const Int> list) {
  if (std::ssize(list) > kMaxRank)
    reject("{}: rank {} is over the limit of {}", field, list.size(), kMaxRank);
}

void check_shape(std::string_view field, std::span<const Int> shape) {
  check_rank(field, shape);
  for (const Int extent : shape) {
    if (extent < 0 || extent > kMaxElements) {
      reject("{}: the extent {} is not between 0 and 2^40", field, extent);
    }
  }
  if (saturating_product(shape) > kMaxElements) {
    reject("{}: ({}) has more than the limit of 2^40 elements", field, fmt::join(shape, ", "));
  }
}

Rearrangement rearrangement_of(const Permutation& permutation) {
  if (permutation.pattern.empty()) {
    if (!permutation.sizes.empty())
      reject("sizes: they are given, but there is no pattern to use them");
    return rearrange_by_axes(permutation.shape, permutation.axes);
  }
  if (!permutation.axes.empty()) reject("axes: give either axes or a pattern, not both");
  return rearrange_by_pattern(permutation.shape, permutation.pattern, permutation.sizes);
}

PerAxis<Int> result_shape_of(const Rearrangement& rearrangement) {
  PerAxis<Int> shape;
  for (const Rearrangement::Group& group : rearrangement.result) {
    Int extent = 1;
    for (const int axis : group) extent = saturating_product(extent, rearrangement.extents[axis]);
    shape.push_back(extent);
  }
  check_shape("result shape", as_span(shape));
  return shape;
}

// One side of a Permutation, as the user gave it.
struct Side {
  std::string_view name;
  std::span<const Int> shape;
  std::span<const Int> strides;
  Int alignment;
};

Span span_of(const Side& side, std::span<const Int> strides, Int element_bytes) {
  Span span{.begin = 0, .end = element_bytes};
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const Int size = std::abs(std::max(strides[i], -kMaxSpanBytes));
    const Int reach = saturating_product(size, (side.shape[i] - 1) * element_bytes);
    if (reach > kMaxSpanBytes - span.bytes()) {
      reject("{}_strides: ({}) reach over more than the limit of 2^48 bytes", side.name,
             fmt::join(strides, ", "));
    }
    (strides[i] < 0 ? span.begin : span.end) += strides[i] < 0 ? -reach : reach;
  }
  return span;
}

void check_side(const Side& side, const DType& dtype) {
  if (!side.strides.empty() && side.strides.size() != side.shape.size()) {
    reject("{}_strides: ({}) has {} entries, but the shape ({}) needs {}", side.name,
           fmt::join(side.strides, ", "), side.strides.size(), fmt::join(side.shape, ", "),
           side.shape.size());
  }
  const bool is_valid = side.alignment >= dtype.alignment &&
                        std::has_single_bit(static_cast<std::uint64_t>(side.alignment));
  if (side.alignment != 0 && !is_valid) {
    reject("{}_alignment: {} must be a power of two, and at least {} for {}", side.name,
           side.alignment, dtype.alignment, dtype.name);
  }
}

// For a tensor that is not empty. The view has a stride for each elementary axis above extent 1.
View view_of(const Side& side, const PerAxis<Rearrangement::Group>& groups,
             const PerAxis<Int>& extents, const DType& dtype) {
  const PerAxis<Int> strides = side.strides.empty()
                                   ? dense_strides(side.shape)
                                   : PerAxis<Int>(side.strides.begin(), side.strides.end());
  View view;
  view.span = span_of(side, as_span(strides), dtype.bytes);
  if (side.alignment != 0) view.alignment = std::min(side.alignment, kFullAlignment);

  PerAxis<Int> elementary(extents.size(), 0);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    Int stride = side.shape[i] == 1 ? 0 : strides[i];
    for (auto axis = groups[i].rbegin(); axis != groups[i].rend(); ++axis) {
      elementary[*axis] = stride;
      stride *= extents[*axis];
    }
  }
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1) view.strides.push_back(elementary[axis]);
  }
  return view;
}

void check_address(std::string_view field, std::uint64_t address, const DType& dtype) {
  if (address == 0) reject("{}: the pointer is null, but the tensor is not empty", field);
  if (alignment_of(address) < dtype.alignment) {
    reject("{}: the address {:#x} must be a multiple of {} for {}", field, address, dtype.alignment,
           dtype.name);
  }
}

constexpr std::string_view kUndecided = " (or its strides are too tangled to rule that out)";

// For a Permutation with no layout.
Problem lower_strided(const Permutation& permutation) {
  Problem problem;
  problem.dtype = parse_dtype(permutation.dtype);
  check_shape("shape", permutation.shape);
  check_rank("axes", permutation.axes);
  check_rank("source_strides", permutation.source_strides);
  check_rank("destination_strides", permutation.destination_strides);
  const Rearrangement rearrangement = rearrangement_of(permutation);
  problem.result_shape = result_shape_of(rearrangement);

  const Side source{"source", permutation.shape, permutation.source_strides,
                    permutation.source_alignment};
  const Side destination{"destination", as_span(problem.result_shape),
                         permutation.destination_strides, permutation.destination_alignment};
  check_side(source, problem.dtype);
  check_side(destination, problem.dtype);
  if (saturating_product(problem.result_shape) == 0) {
    problem.shape = problem.source.strides = problem.destination.strides = {0};
    return problem;
  }

  const PerAxis<Int>& extents = rearrangement.extents;
  std::ranges::remove_copy(extents, std::back_inserter(problem.shape), 1);
  problem.source = view_of(source, rearrangement.source, extents, problem.dtype);
  problem.destination = view_of(destination, rearrangement.result, extents, problem.dtype);
  if (destination.strides.empty()) return problem;

  if (const Overlap overlap = overlap_within(problem.shape, problem.destination);
      overlap != Overlap::kNo) {
    reject(
        "destination_strides: with ({}), the shape ({}) overlaps itself{}; each element needs its "
        "own place",
        fmt::join(destination.strides, ", "), fmt::join(destination.shape, ", "),
        overlap == Overlap::kYes ? "" : kUndecided);
  }
  return problem;
}

// Lowers the problem between the layouts' own indices, and then puts the layouts behind those.
Problem lower_with_layouts(Permutation permutation) {
  const DType dtype = parse_dtype(permutation.dtype);
  const auto source = read_layout("source", permutation.source_layout, dtype);
  const auto destination = read_layout("destination", permutation.destination_layout, dtype);
  if (source && !permutation.source_strides.empty())
    reject("source_layout: give either it or source_strides, not both");
  if (destination && !permutation.destination_strides.empty())
    reject("destination_layout: give either it or destination_strides, not both");

  const bool keeps_order = permutation.axes.empty() && permutation.pattern.empty();
  if (permutation.shape.empty() && (source || keeps_order))
    permutation.shape = shape_of(source ? *source : *destination);
  check_shape("shape", permutation.shape);
  check_rank("axes", permutation.axes);
  if (keeps_order) {
    permutation.axes.resize(permutation.shape.size());
    std::iota(permutation.axes.begin(), permutation.axes.end(), 0);
  }
  if (source) permutation.source_strides = index_strides("source", *source, permutation.shape);
  if (destination) {
    const PerAxis<Int> shape = result_shape_of(rearrangement_of(permutation));
    permutation.destination_strides = index_strides("destination", *destination, as_span(shape));
    check_one_to_one(*destination);
  }
  Problem problem = lower_strided(permutation);
  if (problem.elements() == 0) return problem;
  if (destination) apply_layout(*destination, &Problem::destination, problem);
  if (source) apply_layout(*source, &Problem::source, problem);
  return problem;
}

}  // namespace

Problem lower(const Permutation& permutation) {
  return permutation.source_layout.empty() && permutation.destination_layout.empty()
             ? lower_strided(permutation)
             : lower_with_layouts(permutation);
}

PerAxis<Int> dense_strides(std::span<const Int> shape) {
  PerAxis<Int> strides(shape.size());
  Int stride = 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride = saturating_product(stride, shape[i]);
  }
  return strides;
}

void check_addresses(const Problem& problem, std::uint64_t destination, std::uint64_t source) {
  if (problem.destination.span.bytes() == 0) return;
  check_address("source", source, problem.dtype);
  check_address("destination", destination, problem.dtype);
  const auto distance = static_cast<Int>(destination - source);
  if (const Overlap overlap = overlap_between(problem, distance); overlap != Overlap::kNo) {
    reject(
        "destination: {} bytes from the source, it overlaps the source{}; they may share no byte",
        distance, overlap == Overlap::kYes ? "" : kUndecided);
  }
}

void check_within_buffer(std::string_view field, const Span& span, std::uint64_t offset,
                         std::uint64_t buffer_bytes) {
  const bool fits = offset <= buffer_bytes && static_cast<std::uint64_t>(-span.begin) <= offset &&
                    static_cast<std::uint64_t>(span.end) <= buffer_bytes - offset;
  if (!fits) {
    reject(
        "{}: the view reaches from {} to {} bytes past offset {}, but must stay within the "
        "buffer's {} bytes",
        field, span.begin, span.end, offset, buffer_bytes);
  }
}

}  // namespace permuted
