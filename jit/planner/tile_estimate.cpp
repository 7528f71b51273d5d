#include "jit/planner/tile_estimate.hpp"

namespace permuted {
namespace {

constexpr double kMegabyte = 1e6;
// Roughly the bytes that blocks can move before L2 has evicted half of the lines that wait for a
// neighbour.
constexpr double kL2Reach = 12 * kMegabyte;
// Roughly the bytes within which DRAM gains if neighbouring runs are read, or written, together.
constexpr double kReadTogether = 3 * kMegabyte;
constexpr double kWrittenTogether = kMegabyte / 4;
// Roughly the bytes that one SM needs in flight to hide DRAM's latency.
constexpr double kEnoughInFlight = 32e3;
// A division by a number that is known only at run time, beside one by a constant.
constexpr double kRunTimeIndexWork = 1.6;
// Up to about this size, L2 takes in the writes at once, and passes them on between launches.
constexpr double kBufferedBytes = 20 * kMegabyte;

// For each chunk that is moved: those of operands whose elements have these bytes.
double chunks_of(Int element_bytes, const ProblemClass& problem_class) {
  return 2 * real(element_bytes) /
         real(problem_class.element_bytes + problem_class.destination_element_bytes +
              further_bytes(problem_class));
}

double tile_fill(const ProblemClass& problem_class, const Choice& choice) {
  double fill = window_fill(problem_class, choice.source.window) *
                window_fill(problem_class, choice.destination.window);
  for (int axis = 0; axis < std::ssize(choice.box); ++axis)
    fill *= window_fill(problem_class, {{axis}, choice.box[axis], choice.box[axis]});
  return fill;
}

}  // namespace

double Run::lost_to_l2() const { return 1 - 1 / (1 + distance * distance / (kL2Reach * kL2Reach)); }

TileEstimate::TileEstimate(const ProblemClass& of_class, const Setting& setting,
                           const Choice& of_choice, const Tile& of_tile,
                           const std::vector<Loop>& loops, Int blocks_per_sm)
    : problem_class(of_class),
      extents(setting.extents),
      choice(of_choice),
      tile(of_tile),
      overlap(real(choice.destination.window.size) / real(choice.destination.window.step)),
      fill(tile_fill(problem_class, choice) / overlap),
      written(chunks_of(problem_class.destination_element_bytes, problem_class)),
      further(chunks_of(further_bytes(problem_class), problem_class)),
      read(2 - written - further),
      chunks(real(tile.rows.tile_bytes) * fill / kChunkBytes / written),
      chunk_elements(real(kChunkBytes / problem_class.destination_element_bytes)),
      chunks_per_thread(chunks / real(choice.threads)),
      index_work(problem_class.is_exact() ? 1 : kRunTimeIndexWork),
      unbuffered(setting.bytes / (setting.bytes + kBufferedBytes)),
      setting_(setting),
      loops_(loops),
      blocks_(std::max(real(blocks_per_sm), 0.5)) {}

double TileEstimate::extent_of(const PerAxis<int>& axes) const {
  double product = 1;
  for (const int axis : axes) product *= extents[axis];
  return product;
}

// How many indices of an axis a tile spans. `scale` shrinks its windows.
double TileEstimate::covered(int axis, double scale) const {
  if (!choice.box.empty()) return std::min(real(choice.box[axis]), extents[axis]);
  for (const TileSide* side : {&choice.source, &choice.destination}) {
    if (has_axis(side->whole, axis)) return extents[axis];
    double left = real(side->window.step) * scale;
    for (const int member : side->window.axes) {
      if (member == axis) return std::clamp(left, 1.0, extents[axis]);
      left /= extents[member];
    }
  }
  return 1;
}

double TileEstimate::distance_to(int axis) const {
  double bytes = chunks * kChunkBytes;
  for (const Loop& loop : loops_) {
    const Dim& dim = loop.dim;
    const auto position = std::ranges::find(dim.axes, axis);
    if (position != dim.axes.end())
      return bytes * std::max(1.0, extent_of({dim.axes.begin(), position}) / real(dim.step));
    bytes *= std::clamp(extent_of(dim.axes) / real(dim.step), 1.0, real(dim.limit));
  }
  return 0;
}

Run TileEstimate::run_along(const Chain& chain, const TileSide& side, Int pointer_alignment,
                            Int AxisClass::*stride_multiple, double scale) const {
  Run run{.bytes = chain.element_bytes, .is_alone = chain.ends_at_gap};
  PerAxis<int> inside;
  Int bits = pointer_alignment;
  for (std::size_t i = 0; i < chain.axes.size(); ++i) {
    const int axis = inside.emplace_back(chain.axes[i]);
    const double part = covered(axis, scale);
    run.bytes = part * chain.strides[i];
    if (part >= extents[axis]) continue;
    run.distance = distance_to(axis);
    run.is_alone = false;
    break;
  }
  const bool ends_in_window = !inside.empty() && has_axis(side.window.axes, inside.back());
  if (ends_in_window) inside.insert(inside.end(), side.window.axes.begin(), side.window.axes.end());
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis) {
    if (!has_axis(inside, axis)) bits |= problem_class.axes[axis].*stride_multiple;
  }
  run.alignment = real(power_of_two_in(bits | std::llround(run.bytes), kFullAlignment));
  return run;
}

Run TileEstimate::source_run(double scale) const {
  return run_along(setting_.source, choice.source, problem_class.source_alignment,
                   &AxisClass::source_stride_multiple, scale);
}

Run TileEstimate::destination_run() const {
  return run_along(setting_.destination, choice.destination, problem_class.destination_alignment,
                   &AxisClass::destination_stride_multiple, 1);
}

// The length of the stretches of a destination row that start and end at no boundary.
double TileEstimate::unbroken_bytes() const {
  const Window& window = choice.destination.window;
  const double steps = choice.boundary_bytes > 1
                           ? extent_of(window.axes)
                           : real(window.step) * window_fill(problem_class, window);
  return real(tile.rows.destination_unit_bytes) * steps;
}

// For each byte moved, the source bytes that enter L2 as part of an aligned unit, but are evicted
// before the block that needs them runs. A run's next neighbour may come in time while the
// neighbour after that does not, so longer runs are checked too.
double TileEstimate::lost_spill(const Run& first, double unit) const {
  double worst = first.spill(unit) * first.lost_to_l2();
  for (std::size_t i = 0; i < setting_.source.axes.size(); ++i) {
    const int axis = setting_.source.axes[i];
    const double bytes = setting_.source.strides[i];
    if (bytes > 16 * unit) break;
    if (bytes > first.bytes && covered(axis, 1) < extents[axis]) {
      const Run longer{bytes, real(problem_class.axes[axis].source_stride_multiple),
                       distance_to(axis)};
      worst = std::max(worst, longer.spill(unit) * longer.lost_to_l2());
    }
  }
  return worst;
}

bool TileEstimate::loses_reads() const {
  constexpr double kNoticeable = 0.01;
  return lost_spill(source_run(), 64) * kSourceSpillLost.weight > kNoticeable;
}

double TileEstimate::bytes_in_flight() const {
  return blocks_ * real(choice.tiles_per_block) * chunks * kChunkBytes * (2 - written);
}

double TileEstimate::row_edges() const {
  if (problem_class.destination_element_bytes == kChunkBytes) return 0;
  const double row_bytes = real(tile.rows.destination_unit_bytes * choice.destination.window.step);
  const double blocks_with_edges =
      choice.boundary_bytes > 1 ? std::min(1.0, 2 * row_bytes / unbroken_bytes()) : 1;
  return blocks_with_edges * real(tile.rows.destination_rows) / chunks;
}

void TileEstimate::add_reads(const Run& source, CostSum& sum) const {
  const double waste = source.is_alone ? source.spill(64) : 0;
  sum.add(kSourceGaps, (setting_.source_gaps + waste) * read);
  sum.add(kSourceRuns, source.per_byte());
  sum.add(kSourceRunsLate, source.per_byte() * source.later_than(kReadTogether));
  sum.add(kSourceSpill, source.spill(128) * read);
  sum.add(kPassesSourceSpill, source.spill(64) * read * overlap);
  sum.add(kSourceSpillLost, lost_spill(source, 64));
  if (choice.prefetches) {
    sum.add(kPrefetchSpillLost,
            lost_spill(source, 256) + (source.is_alone ? source.spill(256) : 0));
    sum.add(kWaitPrefetch, 1);
  } else {
    sum.add(kUnprefetchedSpill, source.spill(256));
  }
}

void TileEstimate::add_writes(CostSum& sum) const {
  const Run run = destination_run();
  const double late = run.is_alone ? 0 : unbuffered * run.later_than(kWrittenTogether);
  sum.add(kDestinationRuns, unbuffered * run.per_byte() * written);
  sum.add(kDestinationLate, late);
  if (run.alignment < 256) sum.add(kSharedUnitLate, late);
  if (const Int alignment = tile.rows.destination_alignment; alignment < kSectorBytes)
    sum.add(kSplitSectors,
            unbuffered * written * (1 - real(alignment) / kSectorBytes) / unbroken_bytes());
}

void TileEstimate::add_latency(const Stalls& stalls, CostSum& sum) const {
  // A cast's reads are only their share of the bytes, so fewer or more of them must be in flight.
  const double exposed = kEnoughInFlight * (2 - written) / bytes_in_flight();
  sum.add(kLatencyBase, exposed);
  if (problem_class.stages.has_pages) sum.add(kLatencyPages, exposed);
  sum.add(kLatencyPhases, exposed * stalls.phases);
  sum.add(kLatencyPasses, exposed * stalls.passes * chunks);
  sum.add(kLatencyFewBlocks, 1 / blocks_);
}

void TileEstimate::add_start_and_end(CostSum& sum) const {
  const double block_bytes = chunks * kChunkBytes * real(choice.tiles_per_block);
  const double share = block_bytes * real(setting_.card.sm_count) / setting_.bytes;
  sum.add(kIssueOfBlock, share);
  sum.add(kPassesOfBlock, share);
}

void TileEstimate::add_common(const Run& source, const Stalls& stalls, CostSum& sum) const {
  sum.add(kMemoryBase, 1);
  add_reads(source, sum);
  add_writes(sum);
  sum.add(kOverhang, 1 / (fill * overlap) - 1);
  sum.add(kCrowding, std::log2(std::max(bytes_in_flight() / kEnoughInFlight, 1.0)));

  const double threads = real(choice.threads) / chunks;
  sum.add(kIssueThreads, threads);
  sum.add(kIssueDivisions, threads * (length_of(loops_) - 1) * index_work);
  add_latency(stalls, sum);
  add_start_and_end(sum);
}

void TileEstimate::add_inputs(Int vector, CostSum& sum) const {
  const double elements = chunk_elements * written / fill;
  for (const InputRead& input : tile.inputs) {
    const double loads =
        elements / real(input.way == Way::kUniform ? vector : input.elements_per_load);
    // A warp's lanes are a vector apart, or in a staged input a load.
    const Int apart = input.way == Way::kStaged ? input.elements_per_load : vector;
    const bool is_scattered = input.way == Way::kGathered && input.is_dense;
    const double lines =
        is_scattered ? kWarpThreads : std::max(real(apart * input.element_bytes) / 4, 1.0);
    sum.add(kIssueLoads, loads);
    sum.add(kPassesLines, input.way == Way::kUniform ? loads : loads * lines);
    if (is_scattered) sum.add(kSourceSpillLost, chunks_of(input.element_bytes, problem_class));
    if (input.way != Way::kStaged) continue;
    sum.add(kIssueGathers, elements);
    sum.add(kPassesGather, elements);
  }
}

// The driver gives shared memory what the blocks need of the SM's memory, in steps, and L1 the
// rest.
void TileEstimate::add_loads_through_l1(CostSum& sum) const {
  constexpr double kStepBytes = 32 * kKiB;
  const double spare =
      real(setting_.card.shared_bytes_per_sm) - blocks_ * real(tile.shared_bytes + kKiB);
  const double l1_bytes = kStepBytes * (1 + std::max(std::floor(spare / kStepBytes), 0.0));
  sum.add(kSmallL1, std::pow(kEnoughInFlight / l1_bytes, 2));
}

}  // namespace permuted
