#include "jit/strategies/tma/boxes.hpp"

#include <fmt/format.h>

#include <set>

#include "core/tma/limits.hpp"

namespace permuted::strategies::tma {
namespace {

namespace limits = permuted::tma;

// Measured choices.
constexpr Int kMinTileBytes = 4 * kKiB;
constexpr Int kMaxTileBytes = 36 * kKiB;
constexpr Int kMaxCopyBlockBytes = 32 * kKiB;
constexpr Int kMaxThreads = 256;

constexpr Int kSwizzlePeriodBytes = limits::kWidestSwizzleBytes * limits::kSwizzleRows;
constexpr Int kBarrierBytes = 8;

bool transposes(const ProblemClass& problem_class) { return problem_class.source_chain[0] != 0; }
Int type_bytes(const ProblemClass& problem_class) {
  return std::min<Int>(problem_class.element_bytes, 8);
}
Int widest_column_bytes(const ProblemClass& problem_class) {
  return limits::kMaxBoxExtent * type_bytes(problem_class);
}

bool has_row_ends(const ProblemClass& problem_class) {
  return problem_class.axes[0].extent_multiple * problem_class.element_bytes % kChunkBytes != 0;
}

std::optional<std::string> why_not_side(const ProblemClass& problem_class, std::string_view side,
                                        Int alignment, int inner, Int AxisClass::*stride_multiple) {
  if (alignment < limits::kAlignmentBytes) {
    return fmt::format("the {}'s address must be a multiple of 16 bytes, but is one of only {}",
                       side, alignment);
  }
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis) {
    if (const Int multiple = problem_class.axes[axis].*stride_multiple;
        axis != inner && multiple < limits::kAlignmentBytes) {
      return fmt::format(
          "each pitch must be a multiple of 16 bytes, but one of the {}'s is a multiple of only {}",
          side, multiple);
    }
  }
  return std::nullopt;
}

// Grows a box along one side's contiguous axes.
class BoxBuilder {
 public:
  explicit BoxBuilder(const ProblemClass& problem_class)
      : problem_class_(problem_class), box_(problem_class.axes.size(), 1) {}

  // Grows the box until its contiguous run has about this many bytes.
  void lengthen(const PerAxis<int>& chain, Int run_bytes) {
    Int wanted = run_bytes / problem_class_.element_bytes;
    for (const int axis : chain) {
      box_[axis] = std::max(box_[axis], fit(axis, wanted));
      wanted /= box_[axis];
      if (wanted <= 1 || box_[axis] < problem_class_.axes[axis].max_extent) return;
    }
  }

  // Grows the box to kMinTileBytes, along whatever axes have room.
  void fill_out() {
    for (int axis = 0; axis < std::ssize(box_) && bytes() < kMinTileBytes; ++axis)
      box_[axis] = std::max(box_[axis], fit(axis, box_[axis] * ceil_div(kMinTileBytes, bytes())));
  }

  [[nodiscard]] Int bytes() const {
    return saturating_product(box_) * problem_class_.element_bytes;
  }
  [[nodiscard]] const PerAxis<Int>& box() const { return box_; }

 private:
  // A legal extent near `wanted`, which cuts a known axis into even parts.
  [[nodiscard]] Int fit(int axis, Int wanted) const {
    const AxisClass& known = problem_class_.axes[axis];
    const bool is_inner = axis == 0 || axis == problem_class_.source_chain[0];
    // Only a copy's rows may exceed TMA's limit on a box, since several boxes can make up a row. In
    // a transpose, each side's row is an outer axis of the other side's box.
    const bool is_free = axis == 0 && !transposes(problem_class_);
    Int size = std::bit_ceil(static_cast<std::uint64_t>(std::min(wanted, known.max_extent)));
    Int parts = 1;
    if (known.is_exact()) {
      parts = std::max<Int>((2 * known.min_extent + wanted) / (2 * wanted), 1);
      size = ceil_div(known.min_extent, parts);
    }
    if (is_inner)
      size =
          round_up(size, (parts == 1 ? kChunkBytes : kSectorBytes) / problem_class_.element_bytes);
    if (!is_free) return std::min(size, limits::kMaxBoxExtent);
    const Int column = widest_column_bytes(problem_class_) / problem_class_.element_bytes;
    return size > column ? round_up(size, column / 4) : size;
  }

  const ProblemClass& problem_class_;
  PerAxis<Int> box_;
};

void offer(const Strategy& strategy, const ProblemClass& problem_class, const BoxBuilder& builder,
           const ChoiceSink& sink) {
  Choice choice{.strategy = &strategy,
                .threads = kWarpThreads,
                .prefetches = problem_class.size == SizeClass::kLarge,
                .box = builder.box()};
  if (transposes(problem_class)) {
    const Int squares = builder.bytes() * problem_class.element_bytes / (kChunkBytes * kChunkBytes);
    const Int rounds = ceil_div(squares, kMaxThreads);
    choice.threads = round_up(ceil_div(squares, rounds), kWarpThreads);
    return sink(choice);
  }
  do {
    sink(choice);
    choice.tiles_per_block *= 2;
  } while (choice.tiles_per_block * builder.bytes() <= kMaxCopyBlockBytes &&
           choice.tiles_per_block <= 4);
}

// The widest box that divides a row: a swizzle's span for a transpose.
Int column_bytes_for(const ProblemClass& problem_class, Int row_bytes) {
  if (transposes(problem_class)) return power_of_two_in(row_bytes, limits::kWidestSwizzleBytes);
  Int bytes = std::min(row_bytes, widest_column_bytes(problem_class));
  while (row_bytes % bytes != 0) bytes -= kChunkBytes;
  return bytes;
}

// The other side's contiguous axis comes second, so that each image is a batch of matrices.
BoxImage image_of(const ProblemClass& problem_class, const Choice& choice, int inner, int second) {
  BoxImage image{.map = {.axes = {inner}}};
  if (second != inner) image.map.axes.push_back(second);
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis) {
    if (!has_axis(image.map.axes, axis)) image.map.axes.push_back(axis);
  }
  for (const int axis : image.map.axes) image.map.box.push_back(choice.box[axis]);
  const Int row_bytes = choice.box[inner] * problem_class.element_bytes;
  image.column_bytes = column_bytes_for(problem_class, row_bytes);
  image.map.box[0] = image.column_bytes / type_bytes(problem_class);
  image.map.swizzle =
      transposes(problem_class) ? limits::swizzle_for(image.column_bytes) : limits::kNoSwizzle;
  image.map.l2_promotion = choice.prefetches ? limits::kPromote256 : limits::kNoPromotion;
  image.column_pitch = round_up(saturating_product(image.map.box) * type_bytes(problem_class),
                                limits::kSharedAlignmentBytes << image.map.swizzle);
  image.bytes = row_bytes / image.column_bytes * image.column_pitch;
  return image;
}

}  // namespace

std::optional<std::string> why_no_boxes(const ProblemClass& problem_class,
                                        const Architecture& architecture) {
  if (architecture.number < limits::kFirstArchitecture)
    return fmt::format("TMA needs sm_90 or later, not {}", architecture.name);
  if (!problem_class.source_remap.empty() || !problem_class.destination_remap.empty())
    return "a tensor map has only strides, but a side needs a swizzle or more";
  if (problem_class.stages.exist())
    return "TMA only moves whole tensors, with no cast, padding or pages";
  if (problem_class.source_step != 1) return "no axis of the source is contiguous";
  if (std::ssize(problem_class.axes) > limits::kMaxRank)
    return fmt::format("a tensor map has at most 5 axes, but this needs {}",
                       problem_class.axes.size());
  if (!problem_class.is_in_map_range)
    return "each stride must be positive and below 2^40 bytes, and each extent below 2^30";
  if (auto rule = why_not_side(problem_class, "source", problem_class.source_alignment,
                               problem_class.source_chain[0], &AxisClass::source_stride_multiple))
    return rule;
  if (auto rule = why_not_side(problem_class, "destination", problem_class.destination_alignment, 0,
                               &AxisClass::destination_stride_multiple))
    return rule;
  if (has_row_ends(problem_class) &&
      problem_class.axes[0].min_extent * problem_class.element_bytes < kChunkBytes)
    return "a store moves at least 16 bytes, but the destination's rows may be shorter";
  return std::nullopt;
}

void list_boxes(const Strategy& strategy, const ProblemClass& problem_class,
                const ChoiceSink& sink) {
  const Int longest_run = transposes(problem_class) ? 2 * kKiB : 8 * kKiB;
  const Int growth = transposes(problem_class) ? 2 : 4;
  std::set<PerAxis<Int>> seen;
  for (Int source_run = 128; source_run <= longest_run; source_run *= growth) {
    for (Int destination_run = 128; destination_run <= longest_run; destination_run *= growth) {
      BoxBuilder builder(problem_class);
      builder.lengthen(problem_class.source_chain, source_run);
      builder.lengthen(first_axes(problem_class.destination_chain), destination_run);
      builder.fill_out();
      if (builder.bytes() <= kMaxTileBytes && seen.insert(builder.box()).second)
        offer(strategy, problem_class, builder, sink);
    }
  }
}

Images plan_images(const ProblemClass& problem_class, const Choice& choice) {
  const int across = problem_class.source_chain[0];
  Images tile{.transposes = transposes(problem_class),
              .has_row_ends = has_row_ends(problem_class),
              .source = image_of(problem_class, choice, across, 0),
              .destination = image_of(problem_class, choice, 0, across)};
  tile.second_buffer = tile.transposes ? round_up(tile.source.bytes, kSwizzlePeriodBytes) : 0;
  tile.shared_bytes =
      tile.second_buffer + choice.tiles_per_block * (tile.destination.bytes + kBarrierBytes);
  return tile;
}

}  // namespace permuted::strategies::tma
