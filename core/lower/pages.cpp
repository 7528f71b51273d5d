#include "core/lower/pages.hpp"

#include <bit>

#include "core/base/error.hpp"

namespace permuted {
namespace {

// A list's capacity is rounded up to a power of two, and at least this, so that lists of similar
// length share a kernel.
constexpr unsigned kLeastListCapacity = 32;

DType index_type(std::string_view side, const std::string& dtype) {
  const DType parsed = parse_dtype(dtype);
  if (parsed.name != "int32" && parsed.name != "int64")
    reject<WrongType>("pages.{}_index_dtype: {} must be int32 or int64", side, parsed.name);
  return parsed;
}

}  // namespace

PageLowering::PageLowering(const Permutation& given, PerAxis<Int>& logical, Problem& problem)
    : given_(given), problem_(problem) {
  if (given.pages) read_indices(logical);
  if (given.slots_per_page != 0) read_slots();
}

void PageLowering::read_indices(PerAxis<Int>& logical) {
  const Pages& pages = *given_.pages;
  const Int rank = std::ssize(given_.shape);
  if (pages.axis < -rank || pages.axis >= rank)
    reject("pages.axis: {} is out of range at rank {}", pages.axis, rank);
  page_axis_ = (pages.axis + rank) % rank;
  Stages& stages = problem_.stages;
  stages.has_pages = true;
  for (const OperandRow& row : kPageIndexRows) {
    if ((pages.*row.index_dtype).empty()) continue;
    const DType dtype = index_type(kOperands[row.side].name, pages.*row.index_dtype);
    problem_.operands[row.id] = {
        .name = std::string(row.name), .dtype = dtype, .alignment = dtype.bytes};
    stages.index_bytes[row.side] = static_cast<int>(dtype.bytes);
  }
  const Int extent = given_.shape[page_axis_];
  if (!has_indices(kSource) && !has_indices(kDestination))
    reject(
        "pages: neither side has indices; give source_index_dtype, destination_index_dtype or "
        "both");
  if (!has_indices(kSource) && pages.count != extent)
    reject("pages.count: there are {} destination indices, but the source has {} pages or tokens",
           pages.count, extent);
  if (!has_indices(kDestination) && pages.destination_extent)
    reject("pages.destination_extent: it goes only with destination indices");
  if (stages.in_place && has_indices(kDestination))
    reject("pages: in place, the source's indices choose the pages, and the destination has none");
  if (logical[page_axis_] != extent)
    reject("padded_shape: the page axis {} cannot be padded", page_axis_);
  logical[page_axis_] = pages.count;
  check_shape("pages.count", as_span(logical));
  for (const OperandRow& row : kPageIndexRows)
    problem_.operands[row.id].span.end = pages.count * stages.index_bytes[row.side];
}

void PageLowering::read_slots() {
  if (!has_indices(kDestination))
    reject("slots_per_page: it goes with page indices for the destination");
  if (given_.slots_per_page < 0 || given_.slots_per_page > std::numeric_limits<int>::max())
    reject("slots_per_page: {} must not be negative, and must be under 2^31",
           given_.slots_per_page);
  problem_.stages.has_slots = true;
  problem_.values.slots.per_page = static_cast<unsigned>(given_.slots_per_page);
}

void PageLowering::size_pool(const Rearrangement& parts) {
  if (!given_.pages) return;
  const Rearrangement::Group& page = parts.source[page_axis_];
  if (page.size() != 1) reject("pages.axis: the pattern must give axis {} one name", page_axis_);
  if (!has_indices(kDestination) && !given_.in_place) return;
  pool_axis_ = std::ranges::find(parts.result, page) - parts.result.begin();
  if (pool_axis_ == std::ssize(parts.result))
    reject(
        "pages.axis: indices choose the destination's pages, so it must be a whole axis of the "
        "result");
  const Int own = given_.shape[page_axis_];
  problem_.result_shape[pool_axis_] =
      given_.in_place ? own : given_.pages->destination_extent.value_or(own);
  if (problem_.stages.has_slots)
    problem_.result_shape.insert(problem_.result_shape.begin() + pool_axis_ + 1,
                                 given_.slots_per_page);
  check_shape("pages.destination_extent", as_span(problem_.result_shape));
}

// What is left of the destination has the slots as its pool.
void PageLowering::take_whole_pages(PerAxis<Int>& destination_strides) const {
  if (!problem_.stages.has_slots) return;
  const Int pages = problem_.result_shape[pool_axis_];
  if (saturating_product(pages, given_.slots_per_page) > std::numeric_limits<int>::max())
    reject("slots_per_page: {} pages of {} make 2^31 slots or more", pages, given_.slots_per_page);
  problem_.values.slots.page_stride =
      destination_strides[pool_axis_] * problem_.destination().dtype.bytes;
  destination_strides.erase(destination_strides.begin() + pool_axis_);
}

void PageLowering::take_page_axis(Rearrangement& parts) const {
  if (!given_.pages) return;
  const int axis = parts.source[page_axis_][0];
  PageAxis& pages = problem_.values.pages;
  pages.count = std::exchange(parts.extents[axis], 1);
  pages.extents[kSource] = given_.shape[page_axis_];
  pages.extents[kDestination] = pool_axis_ >= 0 ? problem_.result_shape[pool_axis_] : pages.count;
  pages.extents[kDestination] *= problem_.values.slots.per_page;
  for (OperandId id = 0; id < kStridedOperands; ++id) {
    const View& view = problem_.operands[id];
    if (!view.strides.empty()) pages.strides[id] = view.strides[axis] * view.dtype.bytes;
  }
}

PerAxis<Int> PageLowering::source_extents(const Rearrangement& parts) const {
  PerAxis<Int> extents = parts.extents;
  if (given_.pages) extents[parts.source[page_axis_][0]] = given_.shape[page_axis_];
  return extents;
}

void read_list(Int list_length, Problem& problem) {
  if (list_length == 0) return;
  if (list_length < 0 || list_length > kMaxListLength)
    reject("list_length: {} must be from 1 to {}", list_length, kMaxListLength);
  problem.tensors = list_length;
  problem.stages.has_pages = true;
  problem.stages.list_capacity = static_cast<int>(
      std::max(kLeastListCapacity, std::bit_ceil(static_cast<unsigned>(list_length))));
}

}  // namespace permuted
