#include "server/plan/cost.hpp"

#include <bit>
#include <cmath>
#include <functional>

#include "server/plan/candidates.hpp"
#include "server/plan/cost_weights.hpp"

namespace permuted {
namespace {

constexpr double kMegabyte = 1e6;
// About what blocks can move before L2 has forgotten a line.
constexpr double kL2Reach = 12 * kMegabyte;
// About what hides DRAM's latency on one SM.
constexpr double kEnoughInFlight = 32e3;

double real(Int value) { return static_cast<double>(value); }
double count(const auto& list) { return static_cast<double>(list.size()); }

// The middle of each extent's range, moved within that range towards a tensor of typical size.
PerAxis<double> guess_extents(const ProblemClass& facts) {
  PerAxis<double> extents;
  double shortfall =
      (facts.size == SizeClass::kLarge ? 200 : 4) * kMegabyte / real(facts.element_bytes);
  for (int axis = 0; axis < std::ssize(facts.axes); ++axis)
    shortfall /= extents.emplace_back(typical_extent(facts, {axis}));
  const auto open =
      static_cast<double>(std::ranges::count_if(facts.axes, std::not_fn(&AxisClass::is_exact)));
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const AxisClass& range = facts.axes[axis];
    if (range.is_exact()) continue;
    extents[axis] = std::clamp(extents[axis] * std::pow(shortfall, 1 / open),
                               real(range.min_extent), real(range.max_extent));
  }
  return extents;
}

double extra_lines(Int row_bytes, Int alignment) {
  return real(128 - std::min<Int>(alignment, 128)) / real(row_bytes);
}

double tile_fill(const ProblemClass& facts, const Choice& choice) {
  double fill =
      window_fill(facts, choice.source.window) * window_fill(facts, choice.destination.window);
  for (int axis = 0; axis < std::ssize(choice.box); ++axis)
    fill *= window_fill(facts, {{axis}, choice.box[axis], choice.box[axis]});
  return fill;
}

// What a tile covers of one side's contiguous axes.
struct Run {
  double bytes = 0;
  double alignment = 0;  // Of its start and end.
  double distance = 0;  // The bytes that other blocks move before the run's neighbour has its turn.

  // The extra bytes, for each byte of the run, in the aligned units that it touches.
  [[nodiscard]] double spill(double unit) const {
    return (unit - std::min(alignment, unit)) / bytes;
  }
  [[nodiscard]] double later_than(double window) const { return distance / (distance + window); }
  // A cache forgets abruptly, so this rises more steeply.
  [[nodiscard]] double lost_to_l2() const {
    return 1 - 1 / (1 + distance * distance / (kL2Reach * kL2Reach));
  }
};

// Works out the terms for one Choice.
class Appraisal {
 public:
  Appraisal(const ProblemClass& facts, const PerAxis<double>& extents, const Choice& choice,
            const TileRows& rows, const Gather& gather, const std::vector<Loop>& loops,
            Int blocks_per_sm)
      : facts_(facts),
        extents_(extents),
        choice_(choice),
        rows_(rows),
        gather_(gather),
        loops_(loops),
        blocks_(std::max(real(blocks_per_sm), 0.5)),
        overlap_(real(choice.destination.window.size) / real(choice.destination.window.step)),
        fill_(tile_fill(facts, choice) / overlap_),
        written_(2 * real(facts.destination_element_bytes) /
                 real(facts.element_bytes + facts.destination_element_bytes)),
        chunks_(real(rows.tile_bytes) * fill_ / kChunkBytes / written_),
        chunk_elements_(real(kChunkBytes / facts.destination_element_bytes)) {}

  Terms terms() {
    add_memory();
    terms_[kIssueThreads] = real(choice_.threads) / chunks_;
    terms_[kIssueLoops] = terms_[kIssueThreads] * count(loops_);
    if (choice_.strategy == Strategy::kTiled) add_tiled();
    if (choice_.strategy == Strategy::kDirect) add_direct();
    if (choice_.strategy == Strategy::kGeneric) add_generic();
    if (choice_.strategy == Strategy::kTma) add_tma();
    add_latency();
    return terms_;
  }

 private:
  [[nodiscard]] double extent_of(const PerAxis<int>& axes) const {
    double product = 1;
    for (const int axis : axes) product *= extents_[axis];
    return product;
  }

  // How many indices of an axis a tile spans. `scale` shrinks its windows.
  [[nodiscard]] double covered(int axis, double scale) const {
    if (!choice_.box.empty()) return std::min(real(choice_.box[axis]), extents_[axis]);
    for (const TileSide* side : {&choice_.source, &choice_.destination}) {
      if (has_axis(side->whole, axis)) return extents_[axis];
      double left = real(side->window.step) * scale;
      for (const int member : side->window.axes) {
        if (member == axis) return std::clamp(left, 1.0, extents_[axis]);
        left /= extents_[member];
      }
    }
    return 1;
  }

  [[nodiscard]] double distance_to(int axis) const {
    double bytes = chunks_ * kChunkBytes;
    for (const Loop& loop : loops_) {
      const Slot& slot = loop.slot;
      const auto position = std::ranges::find(slot.axes, axis);
      if (position != slot.axes.end())
        return bytes * std::max(1.0, extent_of({slot.axes.begin(), position}) / real(slot.step));
      bytes *= std::clamp(extent_of(slot.axes) / real(slot.step), 1.0, real(slot.limit));
    }
    return 0;
  }

  [[nodiscard]] Run run_along(const PerAxis<int>& chain, const TileSide& side, Int element_bytes,
                              Int pointer_alignment, Int AxisClass::*stride_multiple,
                              double scale = 1) const {
    // A run that ends at a gap has no neighbour at all.
    Run run{.bytes = real(element_bytes),
            .distance = chain.size() < facts_.axes.size() ? 1e3 * kL2Reach : 0};
    PerAxis<int> inside;
    Int bits = pointer_alignment;
    for (const int axis : chain) {
      const double part = covered(axis, scale);
      run.bytes *= part;
      inside.push_back(axis);
      if (part >= extents_[axis]) continue;
      run.distance = distance_to(axis);
      break;
    }
    const bool ends_in_window = !inside.empty() && has_axis(side.window.axes, inside.back());
    if (ends_in_window)
      inside.insert(inside.end(), side.window.axes.begin(), side.window.axes.end());
    for (int axis = 0; axis < std::ssize(facts_.axes); ++axis) {
      if (!has_axis(inside, axis)) bits |= facts_.axes[axis].*stride_multiple;
    }
    run.alignment = real(power_of_two_in(bits | std::llround(run.bytes), kFullAlignment));
    return run;
  }

  [[nodiscard]] Run source_run(double scale = 1) const {
    const bool reads_nearby =
        choice_.strategy == Strategy::kGeneric && facts_.inner_source_step.value_or(1) != 1;
    if (reads_nearby) return {chunks_ * kChunkBytes * scale, kFullAlignment, 0};
    return run_along(facts_.source_chain, choice_.source, facts_.element_bytes,
                     facts_.source_alignment, &AxisClass::source_stride_multiple, scale);
  }

  [[nodiscard]] Run destination_run() const {
    return run_along(first_axes(facts_.destination_chain), choice_.destination,
                     facts_.destination_element_bytes, facts_.destination_alignment,
                     &AxisClass::destination_stride_multiple);
  }

  // The length of the stretches of a destination row that start and end at no boundary.
  [[nodiscard]] double unbroken_bytes() const {
    const Window& window = choice_.destination.window;
    const double steps = choice_.boundary_bytes > 1
                             ? extent_of(window.axes)
                             : real(window.step) * window_fill(facts_, window);
    return real(rows_.destination_unit_bytes) * steps;
  }

  // The source's bytes that are drawn into L2 in aligned units and forgotten before their turn, for
  // each byte moved. A run may find its next neighbour in time, and yet lose the one after that.
  [[nodiscard]] double lost_spill(const Run& first, double unit) const {
    double worst = first.spill(unit) * first.lost_to_l2();
    double bytes = real(facts_.element_bytes);
    for (const int axis : facts_.source_chain) {
      if (bytes > 16 * unit) break;
      if (bytes > first.bytes && covered(axis, 1) < extents_[axis]) {
        const Run longer{bytes, real(facts_.axes[axis].source_stride_multiple), distance_to(axis)};
        worst = std::max(worst, longer.spill(unit) * longer.lost_to_l2());
      }
      bytes *= extents_[axis];
    }
    return worst;
  }

  void add_memory() {
    const Run source = source_run();
    const Run destination = destination_run();
    terms_[kMemoryBase] = 1;
    terms_[kSourceRuns] = 1 / source.bytes;
    terms_[kSourceSpill64] = source.spill(64);
    terms_[kSourceSpill128] = source.spill(128);
    terms_[choice_.prefetches ? kPrefetchSpill : kSourceSpill256] = source.spill(256);
    terms_[kSourceUnprefetched] = choice_.prefetches ? 0 : 1;
    if (choice_.prefetches) terms_[kPrefetchSpillLost] = lost_spill(source, 256);
    terms_[kSourceSpillLost] = lost_spill(source, 64);
    terms_[kSourcePagesReopened] = source.later_than(kMegabyte) / std::sqrt(source.bytes);
    terms_[kDestinationRuns] = 1 / destination.bytes;
    terms_[kDestinationSpill128] = destination.spill(128);
    terms_[kDestinationSpill256] = destination.spill(256);
    terms_[kDestinationPagesReopened] =
        destination.later_than(kMegabyte) / std::sqrt(destination.bytes);
    if (rows_.destination_alignment < kSectorBytes) {
      terms_[kSplitSectors] =
          (1 - real(rows_.destination_alignment) / kSectorBytes) / unbroken_bytes();
      terms_[kSplitSectorsLost] =
          destination.spill(kSectorBytes) * destination.later_than(8 * kMegabyte);
    }
    if (choice_.strategy != Strategy::kGeneric) {
      const Int alignment = std::max(rows_.destination_alignment, choice_.boundary_bytes);
      terms_[kDestinationRowLines] = terms_[kPassesDestinationLines] =
          extra_lines(rows_.destination_row_bytes, alignment);
    }
    terms_[kCrowding] = std::log2(std::max(in_flight() / kEnoughInFlight, 1.0));
    terms_[kChunksPerThread] = real(rows_.tile_bytes) / kChunkBytes / real(choice_.threads);
    terms_[kIdleShare] = 1 / fill_ - 1;
    terms_[kTileSize] = real(rows_.tile_bytes) / kEnoughInFlight;
  }

  // The turns that the block's threads take over `items`, for each useful chunk.
  [[nodiscard]] double turns(Int items) const {
    return real(round_up(items, kWarpThreads)) / chunks_;
  }

  // The divisions that it takes to find a row.
  static double row_axes(const TileSide& side, const TileSide& other) {
    return count(side.window.axes) + count(only_in(side, other));
  }

  void add_edges() {
    if (facts_.destination_element_bytes == kChunkBytes) return;
    const double row_bytes = real(rows_.destination_unit_bytes * choice_.destination.window.step);
    const double blocks_with_edges =
        choice_.boundary_bytes > 1 ? std::min(1.0, 2 * row_bytes / unbroken_bytes()) : 1;
    const double edges = blocks_with_edges * real(rows_.destination_rows) / chunks_;
    terms_[kEdgePieces] = edges * std::log2(chunk_elements_);
    terms_[choice_.strategy == Strategy::kTiled ? kIssueEdges : kIssueDirectEdges] =
        edges * chunk_elements_;
  }

  void add_tiled() {
    const double fetches = turns(rows_.source_rows * rows_.fetch_chunks);
    const double gathers = written_ / fill_ / std::sqrt(gather_.busy_share);
    const double stores =
        rows_.realigns_destination ? turns(rows_.destination_rows * rows_.store_chunks) : gathers;
    const double place_work = count(gather_.source_row_of_position) +
                              count(gather_.byte_of_position) - (rows_.realigns_source ? 0 : 1);
    terms_[kMemoryThroughShared] = 1;
    terms_[kSourceRowLines] = terms_[kPassesSourceLines] =
        extra_lines(rows_.source_row_bytes, rows_.source_alignment);
    terms_[kSourceRefetch] =
        real(rows_.fetched_bytes()) / (real(rows_.tile_bytes) * (2 / written_ - 1)) * overlap_ - 1;
    terms_[kIssueFetches] = terms_[kPassesFetch] = fetches;
    terms_[kIssueFetchAxes] = fetches * row_axes(choice_.destination, choice_.source);
    terms_[kIssueFetchRealigns] = rows_.realigns_source ? fetches : 0;
    terms_[kIssueGathers] = gathers * chunk_elements_ * (facts_.stages.changes_elements() ? 2 : 1);
    terms_[kIssuePlaces] =
        gathers * chunk_elements_ * std::max(place_work, 0.0) / gather_.chunks_per_item;
    if (gather_.tabulates_places) {
      const double entry_work =
          place_work +
          (rows_.realigns_source ? 1 + row_axes(choice_.destination, choice_.source) : 1);
      terms_[kIssuePlaces] = std::min(
          terms_[kIssuePlaces], entry_work * real(gather_.segment_elements) / chunks_ + gathers);
    }
    // Lanes that vary along a row are found for each position, as places are.
    const double lane_work =
        std::popcount(pairs_in_row(facts_, choice_)) *
        (count(choice_.destination.whole) + 2 * count(choice_.destination.window.axes));
    terms_[kIssuePlaces] += gathers * chunk_elements_ * lane_work / gather_.chunks_per_item;
    terms_[kIssueStoreAxes] = (1 + count(facts_.stages.lane_pairs())) * stores *
                              row_axes(choice_.source, choice_.destination);
    terms_[kPassesGather] =
        std::max(chunk_elements_, 4.0) * gather_.conflict_ways * written_ / fill_;
    if (rows_.realigns_destination) {
      terms_[kIssueStoreRealigns] = terms_[kPassesStage] = stores;
      add_edges();
    } else {
      const bool is_whole_row = gather_.threads_along * kChunkBytes >= rows_.destination_row_bytes;
      terms_[kShortStores] = is_whole_row ? 0 : std::max(8 / real(gather_.threads_along) - 1, 0.0);
    }
  }

  void add_direct() {
    const double axes = count(choice_.source.window.axes) + count(choice_.destination.window.axes);
    terms_[kIssueDirectAxes] = axes / fill_;
    terms_[kIssueSplices] = 1 / fill_;
    terms_[kPassesDirect] = 1 + 128 / (extents_[0] * real(facts_.element_bytes));
    add_edges();
  }

  void add_generic() {
    const double vector = real(elements_per_store(facts_));
    const double warp_elements = kWarpThreads * vector;
    const double warp_run = source_run(warp_elements / real(choice_.destination.window.size)).bytes;
    const double lines = warp_elements * real(facts_.element_bytes) / std::min(warp_run, 128.0);
    terms_[kIssueGenericAxes] = count(facts_.axes) * (1 + count(facts_.stages.lane_pairs())) *
                                chunk_elements_ * written_ / vector;
    terms_[kIssueGenericLoads] = chunk_elements_ * written_;
    terms_[kPassesGeneric] =
        chunk_elements_ * written_ * std::clamp(lines, 1.0, real(kWarpThreads));
  }

  void add_tma() {
    const TmaTile tile = plan_tma_tile(facts_, choice_);
    const double box_rows =
        1 / real(tile.source.column_bytes) + 1 / real(tile.destination.column_bytes);
    terms_[kMemoryThroughShared] = tile.transposes ? 1 : 0;
    terms_[kSourceRowLines] = extra_lines(rows_.source_row_bytes, rows_.source_alignment);
    terms_[kBoxRows] = terms_[kIssueBoxRows] = box_rows / fill_;
    terms_[kTilesPerBlock] = real(choice_.tiles_per_block - 1);
    terms_[kIssueGathers] = tile.transposes ? chunk_elements_ / fill_ : 0;
  }

  [[nodiscard]] double in_flight() const {
    return blocks_ * real(choice_.tiles_per_block) * chunks_ * kChunkBytes * (2 - written_);
  }

  void add_latency() {
    const double exposed = kEnoughInFlight / in_flight();
    const double work = terms_[kIssueGathers] + terms_[kIssuePlaces] + terms_[kIssueDirectEdges] +
                        terms_[kIssueGenericLoads];
    terms_[kLatencyBase] = exposed;
    terms_[kLatencyPhases] =
        exposed * (terms_[kMemoryThroughShared] + terms_[kPassesStage] * fill_ +
                   terms_[kIssueSplices] * fill_);
    terms_[kLatencyWork] = exposed * work / terms_[kIssueThreads];
    terms_[kLatencyFewBlocks] = 1 / blocks_;
  }

  const ProblemClass& facts_;
  const PerAxis<double>& extents_;
  const Choice& choice_;
  const TileRows& rows_;
  const Gather& gather_;
  const std::vector<Loop>& loops_;
  double blocks_;
  double overlap_;
  double fill_;
  double written_;  // Chunks stored for each that is moved. Only a cast makes it differ from 1.
  double chunks_;   // Those that a typical block really moves.
  double chunk_elements_;
  Terms terms_{};
};

// What plan_gather() usually achieves.
Gather hoped_for_gather(const ProblemClass& facts, const Choice& choice, const TileRows& rows) {
  Gather gather{.threads_along = 8, .shared_bytes = rows.fetched_bytes() + rows.staged_bytes()};
  gather.source_row_of_position.resize(choice.destination.whole.size() + 1);
  const Int size = choice.destination.window.size;
  const Int shortest = units_in_whole_chunks(rows.destination_unit_bytes);
  const Int steps = choice.shares_window && size % shortest == 0 ? shortest : size;
  const double segments = real(rows.destination_rows * (size / steps));
  gather.chunks_per_item =
      std::clamp(real(rows.tile_bytes) / kChunkBytes / real(choice.threads), 1.0, segments);
  gather.segment_elements = rows.destination_unit_bytes * steps / facts.destination_element_bytes;
  gather.threads_across = std::llround(segments / gather.chunks_per_item);
  gather.tabulates_places = should_tabulate(facts, rows, gather);
  return gather;
}

}  // namespace

CostModel::CostModel(const ProblemClass& facts, const Architecture& architecture)
    : facts_(facts), architecture_(architecture), extents_(guess_extents(facts)) {}

double CostModel::estimate(const Choice& choice) const {
  const TileRows rows = rows_of(facts_, choice);
  const Gather gather =
      choice.strategy == Strategy::kTiled ? hoped_for_gather(facts_, choice, rows) : Gather{};
  const Int shared_bytes = choice.strategy == Strategy::kTma
                               ? plan_tma_tile(facts_, choice).shared_bytes
                               : gather.shared_bytes;
  const Int blocks = resident_blocks(facts_, architecture_, choice, shared_bytes);
  return weigh(choice.strategy,
               Appraisal(facts_, extents_, choice, rows, gather, plan_loops(facts_, choice), blocks)
                   .terms());
}

Terms CostModel::terms(const Plan& plan) const {
  return Appraisal(facts_, extents_, plan.choice, plan.rows, plan.gather, plan.loops,
                   plan.blocks_per_sm)
      .terms();
}

// The limits overlap, but not perfectly, so they combine by a norm that is close to their maximum.
double CostModel::weigh(Strategy strategy, const Terms& terms) const {
  const Terms& weights = strategy == Strategy::kTma         ? kTmaWeights
                         : facts_.size == SizeClass::kLarge ? kLargeWeights
                                                            : kMediumWeights;
  double sum = 0;
  for (std::size_t limit = 0; limit + 1 < kLimitStarts.size(); ++limit) {
    double time = 0;
    for (std::size_t term = kLimitStarts[limit]; term < kLimitStarts[limit + 1]; ++term)
      time += weights[term] * terms[term];
    const double fourth = time * time * time * time;
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

}  // namespace permuted
