#include "core/strided.hpp"

#include <fmt/format.h>

#include "core/conversion.hpp"
#include "core/error.hpp"
#include "core/overlap.hpp"
#include "core/sides.hpp"

namespace permuted {
namespace {

// A few sizes of list share a kernel.
constexpr Int kLeastListCapacity = 32;

int index_bytes_of(std::string_view field, const std::string& dtype) {
  if (dtype.empty()) return 0;
  const DType parsed = parse_dtype(dtype);
  if (parsed.name != "int32" && parsed.name != "int64")
    reject("{}: {} must be int32 or int64", field, parsed.name);
  return static_cast<int>(parsed.bytes);
}

// Works on the elementary axes of the pattern, and drops those of extent 1 at the end.
class Lowering {
 public:
  Lowering(const Permutation& given, std::span<const Int> cropped_shape)
      : given_(given), cropped_shape_(cropped_shape) {}

  Problem lower() && {
    read_types();
    check_shape("shape", given_.shape);
    logical_.assign(given_.shape.begin(), given_.shape.end());
    if (!given_.padded_shape.empty()) read_padding();
    if (given_.pages) read_pages();
    if (given_.list_length != 0) read_list();
    rearrange();
    read_views();
    read_operand("scale", given_.scale, kScaleLane, problem_.scale_bytes);
    read_operand("bias", given_.bias, kBiasLane, problem_.bias_bytes);
    if (saturating_product(problem_.result_shape) == 0 || saturating_product(extents()) == 0) {
      problem_.shape = problem_.source.strides = problem_.destination.strides = {0};
      return std::move(problem_);
    }
    add_guards();
    if (given_.pages) take_page_axis();
    keep_moving_axes();
    if (!given_.destination_strides.empty() && cropped_shape_.empty()) check_destination();
    return std::move(problem_);
  }

 private:
  PerAxis<Int>& extents() { return rearrangement_.extents; }

  void read_types() {
    problem_.dtype = parse_dtype(given_.dtype);
    problem_.destination_dtype =
        given_.destination_dtype.empty() ? problem_.dtype : parse_dtype(given_.destination_dtype);
    Stages& stages = problem_.stages;
    stages.conversion = conversion_of(given_, problem_.dtype, problem_.destination_dtype);
    stages.in_place = given_.in_place;
    // Such an element cannot be moved in parts.
    if (stages.conversion.exists() || !given_.padded_shape.empty()) {
      for (DType* dtype : {&problem_.dtype, &problem_.destination_dtype})
        dtype->alignment = dtype->bytes;
    }
    if (given_.fill != 0 && given_.padded_shape.empty())
      reject("fill: {} has nothing to fill, since there is no padded shape", given_.fill);
    problem_.values.scale = given_.scale.value.value_or(problem_.values.scale);
    problem_.values.bias = given_.bias.value.value_or(problem_.values.bias);
  }

  void read_padding() {
    const std::vector<Int>& padded = given_.padded_shape;
    check_shape("padded_shape", padded);
    if (!std::ranges::equal(padded, given_.shape, std::greater_equal())) {
      reject("padded_shape: ({}) must be at least the shape ({}) along each axis",
             fmt::join(padded, ", "), fmt::join(given_.shape, ", "));
    }
    logical_.assign(padded.begin(), padded.end());
    set_fill(given_, problem_.destination_dtype, problem_.values);
  }

  void read_pages() {
    const Pages& pages = *given_.pages;
    const Int rank = std::ssize(given_.shape);
    if (pages.axis < -rank || pages.axis >= rank)
      reject("pages.axis: {} is out of range at rank {}", pages.axis, rank);
    page_axis_ = (pages.axis + rank) % rank;
    Stages& stages = problem_.stages;
    stages.has_pages = true;
    stages.source_index_bytes =
        index_bytes_of("pages.source_index_dtype", pages.source_index_dtype);
    stages.destination_index_bytes =
        index_bytes_of("pages.destination_index_dtype", pages.destination_index_dtype);
    const Int extent = given_.shape[page_axis_];
    if (stages.source_index_bytes + stages.destination_index_bytes == 0)
      reject(
          "pages: neither side has indices; give source_index_dtype, destination_index_dtype or "
          "both");
    if (stages.source_index_bytes == 0 && pages.count != extent)
      reject("pages.count: with no source indices, {} must be the source's {} pages", pages.count,
             extent);
    if (stages.destination_index_bytes == 0 && pages.destination_extent)
      reject("pages.destination_extent: it goes only with destination indices");
    if (stages.in_place && stages.destination_index_bytes != 0)
      reject(
          "pages: in place, the source's indices choose the pages, and the destination has none");
    if (logical_[page_axis_] != extent)
      reject("padded_shape: the page axis {} cannot be padded", page_axis_);
    logical_[page_axis_] = pages.count;
    check_shape("pages.count", as_span(logical_));
  }

  void read_list() {
    if (given_.list_length < 0 || given_.list_length > kMaxListLength)
      reject("list_length: {} must be from 1 to {}", given_.list_length, kMaxListLength);
    problem_.tensors = given_.list_length;
    problem_.stages.has_pages = true;
    for (int& capacity = problem_.stages.list_capacity = kLeastListCapacity;
         capacity < problem_.tensors;)
      capacity *= 2;
  }

  void rearrange() {
    check_rank("axes", given_.axes);
    if (given_.pattern.empty() && !given_.sizes.empty())
      reject("sizes: they are given, but there is no pattern to use them");
    if (!given_.pattern.empty() && !given_.axes.empty())
      reject("axes: give either axes or a pattern, not both");
    rearrangement_ = given_.pattern.empty()
                         ? rearrange_by_axes(as_span(logical_), given_.axes)
                         : rearrange_by_pattern(as_span(logical_), given_.pattern, given_.sizes);
    for (const Rearrangement::Group& group : rearrangement_.result) {
      Int extent = 1;
      for (const int axis : group) extent = saturating_product(extent, extents()[axis]);
      problem_.result_shape.push_back(extent);
    }
    check_shape("result shape", as_span(problem_.result_shape));
    if (given_.pages) size_destination_pool();
  }

  // A destination with indices, and one in place, has more pages than are moved.
  void size_destination_pool() {
    const Rearrangement::Group& page = rearrangement_.source[page_axis_];
    if (page.size() != 1) reject("pages.axis: the pattern must give axis {} one name", page_axis_);
    if (problem_.stages.destination_index_bytes == 0 && !given_.in_place) return;
    pool_axis_ = std::ranges::find(rearrangement_.result, page) - rearrangement_.result.begin();
    if (pool_axis_ == std::ssize(rearrangement_.result))
      reject(
          "pages.axis: indices choose the destination's pages, so it must be a whole axis of the "
          "result");
    const Int own = given_.shape[page_axis_];
    problem_.result_shape[pool_axis_] =
        given_.in_place ? own : given_.pages->destination_extent.value_or(own);
    check_shape("pages.destination_extent", as_span(problem_.result_shape));
  }

  void read_views() {
    source_strides_ = strides_of("source_strides", given_.shape, given_.source_strides);
    if (!cropped_shape_.empty())
      uncropped_ =
          std::exchange(problem_.result_shape, {cropped_shape_.begin(), cropped_shape_.end()});
    const std::span<const Int> result = as_span(problem_.result_shape);
    destination_strides_ = strides_of("destination_strides", result, given_.destination_strides);
    if (!cropped_shape_.empty()) {
      if (destination_strides_ != strides_of("", result, {}))
        reject("destination_strides: out of blocked scales, the destination must be dense");
      destination_strides_ = dense_strides(result);
    }
    problem_.source = {
        .span = span_of("source_strides", given_.shape, source_strides_, problem_.dtype.bytes),
        .alignment =
            checked_alignment("source_alignment", given_.source_alignment, problem_.dtype)};
    problem_.destination = {
        .span = span_of("destination_strides", result, destination_strides_,
                        problem_.destination_dtype.bytes),
        .alignment = checked_alignment("destination_alignment", given_.destination_alignment,
                                       problem_.destination_dtype)};
  }

  // A tensor broadcasts against the source, as in NumPy.
  void read_operand(std::string_view field, const Operand& operand, int lane, Int& span_bytes) {
    if (operand.dtype.empty()) return;
    check_shape(field, operand.shape);
    const PerAxis<Int> own = strides_of(field, operand.shape, operand.strides);
    const Int bytes = parse_dtype(operand.dtype).bytes;
    const Span span = span_of(field, operand.shape, own, bytes);
    if (span.begin < 0)
      reject("{}: its strides ({}) may not be negative", field, fmt::join(own, ", "));
    const Int extra = std::ssize(given_.shape) - std::ssize(operand.shape);
    const auto fits = [](Int have, Int want) { return have == 1 || have == want; };
    if (extra < 0 ||
        !std::ranges::equal(operand.shape, std::span(given_.shape).subspan(extra), fits)) {
      reject("{}: its shape ({}) does not broadcast against the source's ({})", field,
             fmt::join(operand.shape, ", "), fmt::join(given_.shape, ", "));
    }
    problem_.values.limits[lane] = span_bytes = span.end;
    lane_strides_[lane].assign(extra, 0);
    for (const Int stride : own) lane_strides_[lane].push_back(stride * bytes);
  }

  // Returns the guard's strides, which are still zero.
  PerAxis<Int>& add_guard(std::size_t rank, Int limit, bool counts_bytes) {
    if (problem_.stages.guards == kMaxGuards)
      reject("padded_shape: at most {} axes may be padded", kMaxGuards);
    const int lane = kFirstGuardLane + problem_.stages.guards++;
    problem_.values.limits[lane] = limit;
    problem_.byte_lanes.at(lane) = counts_bytes ? 1 : 0;
    lane_strides_.at(lane).assign(rank, 0);
    return lane_strides_.at(lane);
  }

  // Padding's guard is the index along its axis. A crop's is the offset within one whole run of its
  // axis, so that it also tells how much of a destination row is left.
  void add_guards() {
    const Int bytes = problem_.dtype.bytes;
    for (std::size_t axis = 0; axis < given_.padded_shape.size(); ++axis) {
      if (given_.padded_shape[axis] == given_.shape[axis]) continue;
      add_guard(logical_.size(), given_.shape[axis] * bytes, source_strides_[axis] == 1)[axis] =
          bytes;
    }
    if (problem_.stages.guards > 0) {
      problem_.source.reach =
          span_of("padded_shape", given_.padded_shape, source_strides_, bytes).bytes();
      if (problem_.source.span.bytes() == 0)
        problem_.stages.conversion.scale = problem_.stages.conversion.bias = {};
    }
    const Int written = problem_.destination_dtype.bytes;
    for (std::size_t axis = 0; axis < uncropped_.size(); ++axis) {
      if (uncropped_[axis] == cropped_shape_[axis]) continue;
      PerAxis<Int>& strides = add_guard(
          uncropped_.size(), cropped_shape_[axis] * destination_strides_[axis] * written, true);
      for (std::size_t inner = axis; inner < strides.size(); ++inner)
        strides[inner] = destination_strides_[inner] * written;
      problem_.stages.crops = true;
      problem_.destination.reach = saturating_product(uncropped_) * written;
    }
    if (given_.in_place && problem_.stages.guards > 0)
      reject("in_place: it cannot go with padding");
  }

  void take_page_axis() {
    const int axis = rearrangement_.source[page_axis_][0];
    const auto operand_stride = [&](int lane) {
      return lane_strides_[lane].empty() ? 0 : lane_strides_[lane][page_axis_];
    };
    const Int written =
        pool_axis_ >= 0
            ? destination_strides_[pool_axis_]
            : elementary_strides(destination_strides_, rearrangement_.result, extents())[axis];
    PageAxis& pages = problem_.values.pages;
    pages = {.count = given_.pages->count,
             .source_extent = given_.shape[page_axis_],
             .destination_extent =
                 pool_axis_ >= 0 ? problem_.result_shape[pool_axis_] : given_.pages->count,
             .source_stride = source_strides_[page_axis_] * problem_.dtype.bytes,
             .destination_stride = written * problem_.destination_dtype.bytes,
             .scale_stride = operand_stride(kScaleLane),
             .bias_stride = operand_stride(kBiasLane)};
    // What is left of an operand is one page's part.
    problem_.values.limits[kScaleLane] -= (pages.source_extent - 1) * pages.scale_stride;
    problem_.values.limits[kBiasLane] -= (pages.source_extent - 1) * pages.bias_stride;
    moving_page_ = axis;
  }

  void keep_moving_axes() {
    const PerAxis<Int> source =
        elementary_strides(source_strides_, rearrangement_.source, extents());
    const PerAxis<Int> destination =
        elementary_strides(destination_strides_, rearrangement_.result, extents());
    PerAxis<int> kept;
    for (int axis = 0; axis < std::ssize(extents()); ++axis) {
      if (extents()[axis] == 1 || axis == moving_page_) continue;
      kept.push_back(axis);
      problem_.shape.push_back(extents()[axis]);
      problem_.source.strides.push_back(source[axis]);
      problem_.destination.strides.push_back(destination[axis]);
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane_strides_[lane].empty()) continue;
      const bool is_of_result = problem_.stages.crops && lane >= kFirstGuardLane;
      const PerAxis<Int> strides = elementary_strides(
          lane_strides_[lane], is_of_result ? rearrangement_.result : rearrangement_.source,
          extents());
      problem_.lanes.resize(kept.size());
      for (std::size_t i = 0; i < kept.size(); ++i) problem_.lanes[i][lane] = strides[kept[i]];
    }
  }

  void check_destination() const {
    PerAxis<Int> shape = problem_.shape;
    View view = problem_.destination;
    if (const PageAxis& pages = problem_.values.pages; pages.destination_extent > 1) {
      shape.push_back(pages.destination_extent);
      view.strides.push_back(pages.destination_stride / problem_.destination_dtype.bytes);
    }
    const Overlap overlap = overlap_within(shape, view);
    if (overlap == Overlap::kNo) return;
    reject(
        "destination_strides: with ({}), the shape ({}) overlaps itself{}; each element needs its "
        "own place",
        fmt::join(given_.destination_strides, ", "), fmt::join(problem_.result_shape, ", "),
        doubt_of(overlap));
  }

  const Permutation& given_;
  std::span<const Int> cropped_shape_;
  Problem problem_;
  Rearrangement rearrangement_;
  PerAxis<Int> logical_;  // What is rearranged: the padded source, with the pages that are moved.
  PerAxis<Int> uncropped_;
  PerAxis<Int> source_strides_;
  PerAxis<Int> destination_strides_;
  std::array<PerAxis<Int>, kLanes>
      lane_strides_;      // By the axes of the source, or for a crop the result.
  Int page_axis_ = -1;    // In the source,
  Int pool_axis_ = -1;    // in the result, if that has a pool of pages too,
  int moving_page_ = -1;  // and among the elementary axes.
};

}  // namespace

Problem lower_strided(const Permutation& permutation, std::span<const Int> cropped_shape) {
  return Lowering(permutation, cropped_shape).lower();
}

}  // namespace permuted
