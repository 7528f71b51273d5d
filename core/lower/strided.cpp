#include "core/lower/strided.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/lower/conversion.hpp"
#include "core/lower/overlap.hpp"
#include "core/lower/sides.hpp"

#include <bit>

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

// As in NumPy. An extent may also be that of `alternative`, if there is one.
bool broadcasts(std::span<const Int> shape, std::span<const Int> target,
                std::span<const Int> alternative = {}) {
  if (shape.size() > target.size()) return false;
  for (std::size_t i = 0, axis = target.size() - shape.size(); i < shape.size(); ++i, ++axis) {
    const bool is_alternative = !alternative.empty() && shape[i] == alternative[axis];
    if (shape[i] != 1 && shape[i] != target[axis] && !is_alternative) return false;
  }
  return true;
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
    if (given_.slots_per_page != 0) read_slots();
    if (given_.list_length != 0) read_list();
    rearrange();
    read_views();
    for (const OperandRow& row : kFactorRows) read_factor_tensor(row);
    if (saturating_product(problem_.result_shape) == 0 || saturating_product(extents()) == 0) {
      problem_.shape = problem_.source().strides = problem_.destination().strides = {0};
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
  [[nodiscard]] bool has_indices(OperandId id) const { return problem_.stages.operands[id].exists; }

  void read_types() {
    problem_.source().dtype = parse_dtype(given_.dtype);
    problem_.destination().dtype = given_.destination_dtype.empty()
                                       ? problem_.source().dtype
                                       : parse_dtype(given_.destination_dtype);
    Stages& stages = problem_.stages;
    for (const OperandRow& row : kFactorRows) {
      const Operand& factor = given_.*row.factor;
      stages.operands[row.id] = {.exists = factor.value || !factor.dtype.empty(),
                                 .format = factor_format(row.name, factor)};
      problem_.values.number_of(row.id) = factor.value.value_or(row.neutral);
    }
    stages.conversion = conversion_of(given_, problem_.source().dtype, problem_.destination().dtype,
                                      stages.has_factors());
    stages.in_place = given_.in_place;
    if (stages.conversion.accumulates || stages.conversion.has_complex_factors) read_beta();
    // An element that is converted or padded must be moved whole, so it must be aligned whole.
    if (stages.conversion.exists() || !given_.padded_shape.empty()) {
      for (DType* dtype : {&problem_.source().dtype, &problem_.destination().dtype})
        dtype->alignment = dtype->bytes;
    }
    if (given_.fill != 0 && given_.padded_shape.empty())
      reject("fill: {} has nothing to fill, since there is no padded shape", given_.fill);
  }

  void read_beta() {
    if (problem_.stages.conversion.accumulates &&
        (given_.in_place || !given_.padded_shape.empty() || !cropped_shape_.empty()))
      reject("beta: it cannot go with {}",
             given_.in_place ? "in_place" : "padding or blocked scales");
    // With no scale of its own, it computes as with a scale of 1.
    problem_.stages.operands[kScale].exists = true;
    problem_.further.scale_imaginary = given_.scale_imaginary;
    problem_.further.beta = given_.beta;
    problem_.further.beta_imaginary = given_.beta_imaginary;
  }

  void read_slots() {
    if (!has_indices(kDestinationPages))
      reject("slots_per_page: it goes with page indices for the destination");
    if (given_.slots_per_page < 0)
      reject("slots_per_page: {} must not be negative", given_.slots_per_page);
    problem_.stages.has_slots = true;
    problem_.further.slots_per_page = given_.slots_per_page;
  }

  void read_padding() {
    const std::vector<Int>& padded = given_.padded_shape;
    check_shape("padded_shape", padded);
    if (!std::ranges::equal(padded, given_.shape, std::greater_equal())) {
      reject("padded_shape: ({}) must be at least the shape ({}) along each axis",
             fmt::join(padded, ", "), fmt::join(given_.shape, ", "));
    }
    logical_.assign(padded.begin(), padded.end());
    set_fill(given_, problem_.destination().dtype, problem_.values);
  }

  void read_pages() {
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
      problem_.operands[row.id].dtype = dtype;
      stages.operands[row.id] = {.exists = true, .index_bytes = static_cast<int>(dtype.bytes)};
    }
    const Int extent = given_.shape[page_axis_];
    if (!has_indices(kSourcePages) && !has_indices(kDestinationPages))
      reject(
          "pages: neither side has indices; give source_index_dtype, destination_index_dtype or "
          "both");
    if (!has_indices(kSourcePages) && pages.count != extent)
      reject("pages.count: there are {} destination indices, but the source has {} pages or tokens",
             pages.count, extent);
    if (!has_indices(kDestinationPages) && pages.destination_extent)
      reject("pages.destination_extent: it goes only with destination indices");
    if (stages.in_place && has_indices(kDestinationPages))
      reject(
          "pages: in place, the source's indices choose the pages, and the destination has none");
    if (logical_[page_axis_] != extent)
      reject("padded_shape: the page axis {} cannot be padded", page_axis_);
    logical_[page_axis_] = pages.count;
    check_shape("pages.count", as_span(logical_));
    for (const OperandRow& row : kPageIndexRows)
      problem_.operands[row.id].span.end = pages.count * stages.operands[row.id].index_bytes;
  }

  void read_list() {
    if (given_.list_length < 0 || given_.list_length > kMaxListLength)
      reject("list_length: {} must be from 1 to {}", given_.list_length, kMaxListLength);
    problem_.tensors = given_.list_length;
    problem_.stages.has_pages = true;
    problem_.stages.list_capacity = static_cast<int>(
        std::max(kLeastListCapacity, std::bit_ceil(static_cast<unsigned>(problem_.tensors))));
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

  // A destination that has page indices, or is in place, may hold more pages than are moved. Those
  // pages are its pool.
  void size_destination_pool() {
    const Rearrangement::Group& page = rearrangement_.source[page_axis_];
    if (page.size() != 1) reject("pages.axis: the pattern must give axis {} one name", page_axis_);
    if (!has_indices(kDestinationPages) && !given_.in_place) return;
    pool_axis_ = std::ranges::find(rearrangement_.result, page) - rearrangement_.result.begin();
    if (pool_axis_ == std::ssize(rearrangement_.result))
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

  void read_views() {
    track_strides_[kSource] = strides_of("source_strides", given_.shape, given_.source_strides);
    if (!cropped_shape_.empty())
      uncropped_ =
          std::exchange(problem_.result_shape, {cropped_shape_.begin(), cropped_shape_.end()});
    const std::span<const Int> result = as_span(problem_.result_shape);
    track_strides_[kDestination] =
        strides_of("destination_strides", result, given_.destination_strides);
    if (!cropped_shape_.empty()) {
      if (track_strides_[kDestination] != strides_of("", result, {}))
        reject("destination_strides: out of blocked scales, the destination must be dense");
      track_strides_[kDestination] = dense_strides(result);
    }
    place(problem_.source(), "source", given_.shape, track_strides_[kSource],
          given_.source_alignment);
    place(problem_.destination(), "destination", result, track_strides_[kDestination],
          given_.destination_alignment);
    if (problem_.stages.has_slots) take_axis_of_whole_pages();
  }

  // What is left of the destination has the slots as its pool.
  void take_axis_of_whole_pages() {
    const Int pages = problem_.result_shape[pool_axis_];
    if (saturating_product(pages, given_.slots_per_page) > std::numeric_limits<int>::max())
      reject("slots_per_page: {} pages of {} make 2^31 slots or more", pages,
             given_.slots_per_page);
    PerAxis<Int>& strides = track_strides_[kDestination];
    problem_.further.page_stride = strides[pool_axis_] * problem_.destination().dtype.bytes;
    strides.erase(strides.begin() + pool_axis_);
  }

  static void place(View& view, const std::string& side, std::span<const Int> shape,
                    const PerAxis<Int>& strides, Int alignment) {
    view.span = span_of(side + "_strides", shape, strides, view.dtype.bytes);
    view.alignment = checked_alignment(side + "_alignment", alignment, view.dtype);
  }

  // A tensor broadcasts against the source, as in NumPy. One with more axes than the source
  // broadcasts against the axes that the pattern splits the source into.
  void read_factor_tensor(const OperandRow& row) {
    const Operand& factor = given_.*row.factor;
    if (factor.dtype.empty()) return;
    View& view = problem_.operands[row.id];
    check_shape(row.name, factor.shape);
    const PerAxis<Int> own = strides_of(row.name, factor.shape, factor.strides);
    view.dtype = parse_dtype(factor.dtype);
    view.span = span_of(row.name, factor.shape, own, view.dtype.bytes);
    if (view.span.begin < 0)
      reject("{}: its strides ({}) may not be negative", row.name, fmt::join(own, ", "));
    problem_.values.limit_of(row.id) = view.span.end;
    is_split_[row.id] = factor.shape.size() > given_.shape.size() && !given_.pattern.empty();
    track_strides_[row.id] =
        is_split_[row.id] ? over_split_axes(row, own) : over_source_axes(row, own);
  }

  // Along a padded axis, a factor may cover the padding or not.
  [[nodiscard]] PerAxis<Int> over_source_axes(const OperandRow& row, PerAxis<Int> strides) const {
    const std::vector<Int>& shape = (given_.*row.factor).shape;
    if (!broadcasts(shape, given_.shape, given_.padded_shape)) {
      reject(
          "{}: its shape ({}) does not broadcast against the source's ({}). For a value per "
          "block, split the axes with a pattern, and give an extent for each part",
          row.name, fmt::join(shape, ", "), fmt::join(given_.shape, ", "));
    }
    strides.insert(strides.begin(), given_.shape.size() - shape.size(), 0);
    return strides;
  }

  PerAxis<Int> over_split_axes(const OperandRow& row, const PerAxis<Int>& own) {
    const std::vector<Int>& shape = (given_.*row.factor).shape;
    const PerAxis<int> axes = rearrangement_.split_axes();
    PerAxis<Int> target;
    for (const int axis : axes) {
      const bool is_pages = given_.pages && axis == rearrangement_.source[page_axis_][0];
      target.push_back(is_pages ? given_.shape[page_axis_] : extents()[axis]);
    }
    if (!broadcasts(shape, as_span(target))) {
      reject("{}: its shape ({}) does not broadcast against the source's ({}), or its parts ({})",
             row.name, fmt::join(shape, ", "), fmt::join(given_.shape, ", "),
             fmt::join(target, ", "));
    }
    PerAxis<Int> strides(extents().size(), 0);
    for (std::size_t i = 0; i < own.size(); ++i)
      strides[axes[axes.size() - own.size() + i]] = own[i];
    return strides;
  }

  // If the result is all padding, there is nothing to scale, and a factor may have no memory
  // to read.
  void drop_factors() {
    for (const OperandRow& row : kFactorRows) problem_.stages.operands[row.id] = {};
  }

  // Returns the guard's strides, which are still zero.
  PerAxis<Int>& add_guard(std::size_t rank, Int limit, bool counts_bytes) {
    if (problem_.stages.guards == kMaxGuards)
      reject("padded_shape: at most {} axes may be padded", kMaxGuards);
    const int guard = problem_.stages.guards++;
    const int track = kFirstGuardTrack + guard;
    problem_.values.limit_of(track) = limit;
    problem_.guards.at(guard).counts_bytes = counts_bytes;
    track_strides_.at(track).assign(rank, 0);
    return track_strides_.at(track);
  }

  // For padding, a guard is the index along the padded axis. For a crop, it is the offset within
  // one whole run of the cropped axis, so that it also tells how much of a destination row is left.
  void add_guards() {
    const Int bytes = problem_.source().dtype.bytes;
    for (std::size_t axis = 0; axis < given_.padded_shape.size(); ++axis) {
      if (given_.padded_shape[axis] == given_.shape[axis]) continue;
      add_guard(logical_.size(), given_.shape[axis] * bytes,
                track_strides_[kSource][axis] == 1)[axis] = bytes;
    }
    if (problem_.stages.guards > 0) {
      problem_.source().reach =
          span_of("padded_shape", given_.padded_shape, track_strides_[kSource], bytes).bytes();
      if (!problem_.source().has_memory()) drop_factors();
    }
    const Int written = problem_.destination().dtype.bytes;
    for (std::size_t axis = 0; axis < uncropped_.size(); ++axis) {
      if (uncropped_[axis] == cropped_shape_[axis]) continue;
      PerAxis<Int>& strides =
          add_guard(uncropped_.size(),
                    cropped_shape_[axis] * track_strides_[kDestination][axis] * written, true);
      for (std::size_t inner = axis; inner < strides.size(); ++inner)
        strides[inner] = track_strides_[kDestination][inner] * written;
      problem_.stages.crops = true;
      problem_.destination().reach = saturating_product(uncropped_) * written;
    }
    if (given_.in_place && problem_.stages.guards > 0)
      reject("in_place: it cannot go with padding");
  }

  void take_page_axis() {
    moving_page_ = rearrangement_.source[page_axis_][0];
    PageAxis& pages = problem_.values.pages;
    pages.count = given_.pages->count;
    pages.extents[kSource] = given_.shape[page_axis_];
    pages.extents[kDestination] = pool_axis_ >= 0 ? problem_.result_shape[pool_axis_] : pages.count;
    pages.extents[kDestination] *= problem_.further.slots_per_page;
    for (const OperandRow& row : kStridedRows)
      pages.strides[row.id] = page_stride_of(row.id) * problem_.operands[row.id].dtype.bytes;
    // A kernel moves each factor's pointer to its page, so the limit is that of one page.
    for (const OperandRow& row : kFactorRows)
      problem_.values.limit_of(row.id) -= (pages.extents[kSource] - 1) * pages.strides[row.id];
  }

  // In elements.
  Int page_stride_of(OperandId id) {
    if (track_strides_[id].empty()) return 0;
    if (is_split_[id]) return track_strides_[id][moving_page_];
    if (!follows_result(id)) return track_strides_[id][page_axis_];
    return pool_axis_ >= 0 ? track_strides_[id][pool_axis_] : split(id)[moving_page_];
  }

  // Whether a track's given strides are along the axes of the result, and not of the source.
  [[nodiscard]] bool follows_result(int track) const {
    return track < kFirstGuardTrack ? kOperands[track].is_written() : problem_.stages.crops;
  }

  // A track's strides along the elementary axes.
  PerAxis<Int> split(int track) {
    if (is_split_[track]) return track_strides_[track];
    return elementary_strides(track_strides_[track],
                              follows_result(track) ? rearrangement_.result : rearrangement_.source,
                              extents());
  }

  void keep_moving_axes() {
    PerAxis<int> kept;
    for (int axis = 0; axis < std::ssize(extents()); ++axis) {
      if (extents()[axis] == 1 || axis == moving_page_) continue;
      kept.push_back(axis);
      problem_.shape.push_back(extents()[axis]);
    }
    for (int track = 0; track < kTracks; ++track) {
      if (track >= kSides && track_strides_[track].empty()) continue;
      const PerAxis<Int> strides = split(track);
      for (const int axis : kept) problem_.strides_of(track).push_back(strides[axis]);
    }
  }

  void check_destination() const {
    PerAxis<Int> shape = problem_.shape;
    View view = problem_.destination();
    for (const auto& [extent, stride] : problem_.page_steps(kDestination)) {
      shape.push_back(extent);
      view.strides.push_back(stride / problem_.destination().dtype.bytes);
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
  std::array<PerAxis<Int>, kTracks> track_strides_;  // Along the user's axes: see follows_result.
  std::array<bool, kTracks> is_split_{};  // Its strides are along the elementary axes instead.
  Int page_axis_ = -1;                    // In the source,
  Int pool_axis_ = -1;                    // in the result, if that has a pool of pages too,
  int moving_page_ = -1;                  // and among the elementary axes.
};

}  // namespace

Problem lower_strided(const Permutation& permutation, std::span<const Int> cropped_shape) {
  return Lowering(permutation, cropped_shape).lower();
}

}  // namespace permuted
