#include "core/lower/problem.hpp"

#include <numeric>

#include "core/base/error.hpp"
#include "core/lower/canonical.hpp"
#include "core/lower/layout_views.hpp"
#include "core/lower/nibbles.hpp"
#include "core/lower/sides.hpp"
#include "core/lower/strided.hpp"
#include "core/request/blocked_scales.hpp"

namespace permuted {
namespace {

// First lowers the problem as if each layout's flat index were its offset, and then applies the
// layouts to those indices.
Problem lower_with_layouts(Permutation permutation) {
  const DType from = parse_dtype(permutation.dtype);
  const DType to =
      permutation.destination_dtype.empty() ? from : parse_dtype(permutation.destination_dtype);
  const auto source = read_layout("source", permutation.source_layout, from);
  const auto destination = read_layout("destination", permutation.destination_layout, to);
  if (source && !(permutation.source_strides.empty() && permutation.padded_shape.empty()))
    reject("source_layout: give either it, or source_strides and padded_shape, not both");
  if (destination && !permutation.destination_strides.empty())
    reject("destination_layout: give either it or destination_strides, not both");
  if (permutation.pages || permutation.in_place)
    reject("{}: it takes strides, not layouts", permutation.pages ? "pages" : "in_place");

  const bool keeps_order = permutation.axes.empty() && permutation.pattern.empty();
  if (permutation.shape.empty() && (source || keeps_order))
    permutation.shape = shape_of(source ? *source : *destination);
  check_shape("shape", permutation.shape);
  if (keeps_order) {
    permutation.axes.resize(permutation.shape.size());
    std::iota(permutation.axes.begin(), permutation.axes.end(), 0);
  }
  if (source) permutation.source_strides = index_strides("source", *source, permutation.shape);
  if (destination) {
    permutation.destination_strides = index_strides(
        "destination", *destination, as_span(lower_strided(permutation).result_shape));
    check_one_to_one(*destination);
  }
  Problem problem = lower_strided(permutation);
  if (problem.elements() == 0) return problem;
  if (destination) apply_layout(*destination, kDestination, problem);
  if (source) apply_layout(*source, kSource, problem);
  return problem;
}

Problem lower_any(const Permutation& permutation) {
  if (permutation.bits != 0) return lower_nibbles(permutation);
  if (permutation.source_layout.empty() && permutation.destination_layout.empty())
    return lower_strided(permutation);
  if (!has_blocked_scales(permutation)) return lower_with_layouts(permutation);
  check_shape("shape", permutation.shape);
  const bool unpacks = permutation.source_layout == kBlockedScales;
  return lower_strided(without_blocked_scales(permutation),
                       unpacks ? permutation.shape : std::span<const Int>());
}

void limit_blocks(Problem& problem, Int max_blocks) {
  if (max_blocks < 0) reject("max_blocks: {} must be above 0, or 0 for no limit", max_blocks);
  problem.stages.has_few_blocks = max_blocks > 0;
  problem.max_blocks = std::min<Int>(max_blocks, std::numeric_limits<int>::max());
}

}  // namespace

std::array<Problem::PageStep, 2> Problem::page_steps(OperandId id) const {
  const PageStep chosen{values.pages.extents[id == kDestination ? kDestination : kSource],
                        values.pages.strides[id]};
  if (id != kDestination || !stages.has_slots) return {chosen, {1, 0}};
  const Slots& slots = values.slots;
  return {{{chosen.extent / slots.per_page, slots.page_stride}, {slots.per_page, chosen.stride}}};
}

bool Problem::can_share_pool() const {
  const PageAxis& pages = values.pages;
  return stages.index_bytes[kSource] > 0 && stages.index_bytes[kDestination] > 0 &&
         !stages.changes_elements() && !stages.has_slots &&
         source().strides == destination().strides &&
         pages.strides[kSource] == pages.strides[kDestination] &&
         pages.extents[kSource] == pages.extents[kDestination];
}

std::vector<Int> shape_of_result(const Permutation& permutation) {
  const Problem problem = lower_any(permutation);
  return {problem.result_shape.begin(), problem.result_shape.end()};
}

Problem lower(const Permutation& permutation) {
  Problem problem = lower_any(permutation);
  limit_blocks(problem, permutation.max_blocks);
  if (!problem.stages.in_place || problem.elements() == 0) return problem;
  problem.source().alignment = problem.destination().alignment =
      std::min(problem.source().alignment, problem.destination().alignment);
  // Called only for its check: it refuses in-place pages whose elements would leave the page.
  canonicalize(problem);
  return problem;
}

}  // namespace permuted
