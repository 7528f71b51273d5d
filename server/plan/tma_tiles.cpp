#include "server/plan/tma_tiles.hpp"

#include <fmt/format.h>

#include <set>

#include "core/tma/limits.hpp"

namespace permuted {
namespace {

// Measured choices.
constexpr Int kMinTileBytes = 4 * kKiB;
constexpr Int kMaxTileBytes = 36 * kKiB;
constexpr Int kMaxCopyBlockBytes = 32 * kKiB;
constexpr Int kMaxThreads = 256;

constexpr Int kSwizzlePeriodBytes = tma::kWidestSwizzleBytes * tma::kSwizzleRows;
constexpr Int kBarrierBytes = 8;

bool transposes(const ProblemClass& facts) { return facts.source_chain[0] != 0; }
Int type_bytes(const ProblemClass& facts) { return std::min<Int>(facts.element_bytes, 8); }
Int widest_column_bytes(const ProblemClass& facts) {
  return tma::kMaxBoxExtent * type_bytes(facts);
}

bool has_row_ends(const ProblemClass& facts) {
  return facts.axes[0].extent_multiple * facts.element_bytes % kChunkBytes != 0;
}

std::optional<std::string> why_not_side(const ProblemClass& facts, std::string_view side,
                                        Int alignment, int inner, Int AxisClass::*stride_multiple) {
  if (alignment < tma::kAlignmentBytes) {
    return fmt::format("the {}'s address must be a multiple of 16 bytes, but is one of only {}",
                       side, alignment);
  }
  for (int axis = 0; axis < std::ssize(facts.axes); ++axis) {
    if (const Int multiple = facts.axes[axis].*stride_multiple;
        axis != inner && multiple < tma::kAlignmentBytes) {
      return fmt::format("each pitch must be a multiple of 16 bytes, but the {} has one of only {}",
                         side, multiple);
    }
  }
  return std::nullopt;
}

// Grows a box along one side's contiguous axes.
class BoxBuilder {
 public:
  explicit BoxBuilder(const ProblemClass& facts) : facts_(facts), box_(facts.axes.size(), 1) {}

  // Until its run has about this many bytes.
  void lengthen(const PerAxis<int>& chain, Int run_bytes) {
    Int wanted = run_bytes / facts_.element_bytes;
    for (const int axis : chain) {
      box_[axis] = std::max(box_[axis], fit(axis, wanted));
      wanted /= box_[axis];
      if (wanted <= 1 || box_[axis] < facts_.axes[axis].max_extent) return;
    }
  }

  // Until it is worth a block, along whatever axes have room.
  void fill_out() {
    for (int axis = 0; axis < std::ssize(box_) && bytes() < kMinTileBytes; ++axis)
      box_[axis] = std::max(box_[axis], fit(axis, box_[axis] * ceil_div(kMinTileBytes, bytes())));
  }

  [[nodiscard]] Int bytes() const { return saturating_product(box_) * facts_.element_bytes; }
  [[nodiscard]] const PerAxis<Int>& box() const { return box_; }

 private:
  // A legal extent near `wanted`, which cuts a known axis into even parts.
  [[nodiscard]] Int fit(int axis, Int wanted) const {
    const AxisClass& known = facts_.axes[axis];
    const bool is_inner = axis == 0 || axis == facts_.source_chain[0];
    // Only a copy's rows may be longer than a box, since they are no other side's outer axis.
    const bool is_free = axis == 0 && !transposes(facts_);
    Int size = std::bit_ceil(static_cast<std::uint64_t>(std::min(wanted, known.max_extent)));
    Int parts = 1;
    if (known.is_exact()) {
      parts = std::max<Int>((2 * known.min_extent + wanted) / (2 * wanted), 1);
      size = ceil_div(known.min_extent, parts);
    }
    if (is_inner)
      size = round_up(size, (parts == 1 ? kChunkBytes : kSectorBytes) / facts_.element_bytes);
    if (!is_free) return std::min(size, tma::kMaxBoxExtent);
    const Int column = widest_column_bytes(facts_) / facts_.element_bytes;
    return size > column ? round_up(size, column / 4) : size;
  }

  const ProblemClass& facts_;
  PerAxis<Int> box_;
};

void offer(const ProblemClass& facts, const BoxBuilder& builder, const ChoiceSink& sink) {
  Choice choice{.strategy = Strategy::kTma,
                .threads = kWarpThreads,
                .prefetches = facts.size == SizeClass::kLarge,
                .box = builder.box()};
  if (transposes(facts)) {
    const Int squares = builder.bytes() * facts.element_bytes / (kChunkBytes * kChunkBytes);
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
Int column_bytes_for(const ProblemClass& facts, Int row_bytes) {
  if (transposes(facts)) return power_of_two_in(row_bytes, tma::kWidestSwizzleBytes);
  Int bytes = std::min(row_bytes, widest_column_bytes(facts));
  while (row_bytes % bytes != 0) bytes -= kChunkBytes;
  return bytes;
}

// The other side's contiguous axis comes second, so that each image is a batch of matrices.
TileImage image_of(const ProblemClass& facts, const Choice& choice, int inner, int second) {
  TileImage image{.map = {.axes = {inner}}};
  if (second != inner) image.map.axes.push_back(second);
  for (int axis = 0; axis < std::ssize(facts.axes); ++axis) {
    if (!has_axis(image.map.axes, axis)) image.map.axes.push_back(axis);
  }
  for (const int axis : image.map.axes) image.map.box.push_back(choice.box[axis]);
  const Int row_bytes = choice.box[inner] * facts.element_bytes;
  image.column_bytes = column_bytes_for(facts, row_bytes);
  image.map.box[0] = image.column_bytes / type_bytes(facts);
  image.map.swizzle = transposes(facts) ? tma::swizzle_for(image.column_bytes) : tma::kNoSwizzle;
  image.map.l2_promotion = choice.prefetches ? tma::kPromote256 : tma::kNoPromotion;
  image.column_pitch = round_up(saturating_product(image.map.box) * type_bytes(facts),
                                tma::kSharedAlignmentBytes << image.map.swizzle);
  image.bytes = row_bytes / image.column_bytes * image.column_pitch;
  return image;
}

}  // namespace

std::optional<std::string> why_not_tma(const ProblemClass& facts,
                                       const Architecture& architecture) {
  if (architecture.number < tma::kFirstArchitecture)
    return fmt::format("TMA needs sm_90 or later, not {}", architecture.name);
  if (!facts.source_remap.empty() || !facts.destination_remap.empty())
    return "a tensor map has only strides, but a side needs a swizzle or more";
  if (facts.stages.exist()) return "TMA only moves whole tensors, with no cast, padding or pages";
  if (facts.source_step != 1) return "no axis of the source is contiguous";
  if (std::ssize(facts.axes) > tma::kMaxRank)
    return fmt::format("a tensor map has at most 5 axes, but this needs {}", facts.axes.size());
  if (!facts.is_in_map_range)
    return "each stride must be positive and below 2^40 bytes, and each extent below 2^30";
  if (auto rule = why_not_side(facts, "source", facts.source_alignment, facts.source_chain[0],
                               &AxisClass::source_stride_multiple))
    return rule;
  if (auto rule = why_not_side(facts, "destination", facts.destination_alignment, 0,
                               &AxisClass::destination_stride_multiple))
    return rule;
  if (has_row_ends(facts) && facts.axes[0].min_extent * facts.element_bytes < kChunkBytes)
    return "a store moves at least 16 bytes, but the destination's rows may be shorter";
  return std::nullopt;
}

void list_tma_tiles(const ProblemClass& facts, const ChoiceSink& sink) {
  const Int longest_run = transposes(facts) ? 2 * kKiB : 8 * kKiB;
  const Int growth = transposes(facts) ? 2 : 4;
  std::set<PerAxis<Int>> seen;
  for (Int source_run = 128; source_run <= longest_run; source_run *= growth) {
    for (Int destination_run = 128; destination_run <= longest_run; destination_run *= growth) {
      BoxBuilder builder(facts);
      builder.lengthen(facts.source_chain, source_run);
      builder.lengthen(first_axes(facts.destination_chain), destination_run);
      builder.fill_out();
      if (builder.bytes() <= kMaxTileBytes && seen.insert(builder.box()).second)
        offer(facts, builder, sink);
    }
  }
}

TmaTile plan_tma_tile(const ProblemClass& facts, const Choice& choice) {
  const int across = facts.source_chain[0];
  TmaTile tile{.transposes = transposes(facts),
               .has_row_ends = has_row_ends(facts),
               .source = image_of(facts, choice, across, 0),
               .destination = image_of(facts, choice, 0, across)};
  tile.second_buffer = tile.transposes ? round_up(tile.source.bytes, kSwizzlePeriodBytes) : 0;
  tile.shared_bytes =
      tile.second_buffer + choice.tiles_per_block * (tile.destination.bytes + kBarrierBytes);
  return tile;
}

}  // namespace permuted
