// For a contiguous axis on each side. A block moves one tile through shared memory in aligned
// 16-byte chunks, and realigns it there.
#include <fmt/core.h>

#include "jit/codegen/constants.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/windowed.hpp"
#include "jit/strategies/instance.hpp"
#include "jit/strategies/tiled/candidates.hpp"
#include "jit/strategies/tiled/inputs.hpp"
#include "jit/strategies/tiled/source_rows.hpp"
#include "jit/strategies/tiled/terms.hpp"

namespace permuted::strategies {
namespace tiled {
namespace {

enum DimGroup {
  kSourceRowDims = WindowedStrategy::kFurtherDims,
  kDestinationRowDims,
  kDestinationUnitDims,
};

const Gather& gather_of(const Tile& tile) { return std::any_cast<const Gather&>(tile.details); }

Tile tile_with(decltype(&plan_gather) make_gather, const ProblemClass& problem_class,
               const Choice& choice) {
  const TileRows rows = tile_rows(problem_class, choice);
  Gather gather = make_gather(problem_class, choice, rows);
  Tile tile{rows, gather.shared_bytes, plan_inputs(problem_class, choice, rows)};
  place_staged_inputs(problem_class, std::max(gather.table_offset, rows.fetched_bytes()), tile);
  tile.details = std::move(gather);
  return tile;
}

// The most chunks that a thread may hold in its registers.
constexpr Int kMaxHeldChunks = 10;

// The destination's whole axes, if further offsets must be found along them.
PerAxis<int> unit_axes(const ProblemClass& problem_class, const Choice& choice) {
  return problem_class.stages.has_further_offsets() ? choice.destination.whole : PerAxis<int>();
}

void add_rows(Constants& constants, const Plan& plan) {
  const auto whole_axes = [&](std::string_view name, DimGroup group, const PerAxis<int>& axes) {
    PerAxis<Int> arguments{plan.first_dims[group]};
    for (const int axis : axes) arguments.push_back(plan.problem_class().axes[axis].min_extent);
    constants.type(name, "WholeAxes", arguments);
  };
  const Choice& choice = plan.choice;
  whole_axes("SourceRowAxes", kSourceRowDims, only_in(choice.destination, choice.source));
  whole_axes("DestinationRowAxes", kDestinationRowDims, only_in(choice.source, choice.destination));
  whole_axes("DestinationUnitAxes", kDestinationUnitDims, unit_axes(plan.problem_class(), choice));
  constants.number("kBoundaryBytes", choice.boundary_bytes);
  constants.number("kVectorBytes", plan.tile.rows.vector_bytes);
  constants.flag("kPrefetches", choice.prefetches);
  constants.flag("kHoldsFetches", choice.holds_fetches);
  constants.flag("kSharedWindow", choice.shares_window);
  constants.number("kSourceUnitBytes", plan.tile.rows.source_unit_bytes);
  constants.number("kDestinationUnitBytes", plan.tile.rows.destination_unit_bytes);
  constants.flag("kRealignsSource", plan.tile.rows.realigns_source);
  constants.flag("kClipsSource", plan.tile.rows.clips_source);
  constants.flag("kRealignsDestination", plan.tile.rows.realigns_destination);
  constants.number("kFetchChunks", plan.tile.rows.fetch_chunks);
  constants.number("kStoreChunks",
                   plan.tile.rows.realigns_destination ? plan.tile.rows.store_chunks : 0);
  constants.number("kStorePitch", plan.tile.rows.store_pitch());
}

// With a last mode that does nothing, if it takes that to count all of a segment's positions.
Modes over_segment(Modes modes, const Gather& gather) {
  Int left = gather.segment_elements;
  for (const Mode& mode : modes) left /= mode.extent;
  append(modes, {left, 0});
  return modes;
}

void add_gather(Constants& constants, const Gather& gather) {
  constants.number("kSegmentElements", gather.segment_elements);
  constants.layout("SourceRowOfPosition", over_segment(gather.source_row_of_position, gather));
  constants.layout("ByteOfPosition", over_segment(gather.byte_of_position, gather));
  constants.number("kBundleSegments", gather.bundle_segments);
  constants.layout("ByteOfBundle", gather.byte_of_bundle);
  constants.number("kThreadsAlongSegment", gather.threads_along);
  constants.number("kThreadsAcrossBundles", gather.threads_across);
  constants.number("kFetchPitch", gather.padding.pitch);
  constants.number("kRowsPerPad", gather.padding.rows_per_pad);
  constants.number("kBytesPerPad", gather.padding.bytes_per_pad);
  constants.flag("kTabulatesPlaces", gather.table == Table::kPlaces);
  constants.flag("kTabulatesShifts", gather.table == Table::kShifts);
  constants.number("kTableOffset", gather.table_offset);
  constants.number("kStoreOffset", gather.store_offset);
}

std::vector<std::string> explain(const Plan& plan) {
  const TileRows& rows = plan.tile.rows;
  const Padding& padding = gather_of(plan.tile).padding;
  const auto alignment = [](bool realigns) {
    return realigns ? "realigned in shared memory" : "aligned";
  };
  const auto some_rows = [](Int count, Int bytes) {
    return fmt::format("{} {} of {} bytes", count, count == 1 ? "row" : "rows", bytes);
  };
  return {
      fmt::format("reads {}{}, {}", some_rows(rows.source_rows, rows.source_row_bytes),
                  rows.has_source_gaps ? ", gaps included" : "", alignment(rows.realigns_source)),
      fmt::format(
          "writes {}, {}{}", some_rows(rows.destination_rows, rows.destination_row_bytes),
          rows.vector_bytes < kChunkBytes ? fmt::format("in stores of {}", rows.vector_bytes)
                                          : alignment(rows.realigns_destination),
          plan.choice.boundary_bytes > 1 ? "; tiles overlap so that no sector is split" : ""),
      fmt::format("shared rows are {} bytes apart{}{}; {:.1f}-way bank conflicts", padding.pitch,
                  padding.rows_per_pad < rows.source_rows
                      ? fmt::format(", padded every {} rows", padding.rows_per_pad)
                      : "",
                  padding.bytes_per_pad > 0
                      ? fmt::format(", padded every {} bytes", padding.bytes_per_pad)
                      : "",
                  gather_of(plan.tile).conflict_ways)};
}

}  // namespace
}  // namespace tiled

class Tiled : public WindowedStrategy {
 public:
  Tiled() : WindowedStrategy({.name = "tiled", .can_prefetch = true, .tuned_plans = 18}) {}

  [[nodiscard]] std::optional<std::string> why_not(
      const ProblemClass& problem_class, const Architecture& /*architecture*/) const override {
    return why_no_chunks(problem_class);
  }

  void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const override {
    tiled::list_tiles(*this, problem_class, sink);
  }

  [[nodiscard]] PerAxis<Int> thread_counts(const ProblemClass& problem_class,
                                           const Choice& choice) const override {
    const Int chunks = tiled::tile_rows(problem_class, choice).tile_bytes / kChunkBytes;
    PerAxis<Int> counts;
    const Int least = problem_class.is_exact() ? 1 : 2;
    const Int most = problem_class.size == SizeClass::kLarge ? 8 : 4;
    for (const Int per_thread : {1, 2, 3, 4, 8}) {
      if (per_thread < least || per_thread > most) continue;
      const Int threads = threads_for(chunks, per_thread);
      if (counts.empty() || counts.back() != threads) counts.push_back(threads);
    }
    return counts;
  }

  [[nodiscard]] bool can_hold_fetches(const ProblemClass& problem_class,
                                      const Choice& choice) const override {
    return tiled::fetches_per_thread(choice, tiled::tile_rows(problem_class, choice)) <=
           tiled::kMaxHeldChunks;
  }

  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override {
    return tiled::tile_with(tiled::plan_gather, problem_class, choice);
  }

  [[nodiscard]] Tile sketch(const ProblemClass& problem_class,
                            const Choice& choice) const override {
    return tiled::tile_with(tiled::guess_gather, problem_class, choice);
  }

  [[nodiscard]] std::vector<PerAxis<int>> dim_groups(const ProblemClass& problem_class,
                                                     const Choice& choice) const override {
    std::vector<PerAxis<int>> groups = WindowedStrategy::dim_groups(problem_class, choice);
    groups.insert(groups.end(), {only_in(choice.destination, choice.source),
                                 only_in(choice.source, choice.destination),
                                 tiled::unit_axes(problem_class, choice)});
    // The kernel has these strides built in. In its geometry, they keep other problems from it.
    if (tiled::tile_rows(problem_class, choice).has_source_gaps)
      groups.push_back(choice.source.whole);
    return groups;
  }

  // A chunk may hold any part of a destination row.
  [[nodiscard]] PerAxis<int> axes_within_store(const Choice& choice) const override {
    const TileSide& row = choice.destination;
    PerAxis<int> axes{0};
    axes.insert(axes.end(), row.whole.begin(), row.whole.end());
    axes.insert(axes.end(), row.window.axes.begin(), row.window.axes.end());
    return axes;
  }

  [[nodiscard]] Int registers(const ProblemClass& problem_class, const Choice&) const override {
    return problem_class.element_bytes == 1 ? 40 : 32;
  }

  [[nodiscard]] Int least_registers(const ProblemClass& problem_class,
                                    const Choice& choice) const override {
    if (!choice.holds_fetches && problem_class.inputs.empty()) return 0;
    const TileRows rows = tiled::tile_rows(problem_class, choice);
    const Int for_inputs = tiled::registers_for_inputs(problem_class, choice, rows);
    if (!choice.holds_fetches) return round_up(32 + for_inputs, 8);
    const Int for_addresses = !problem_class.is_exact() ? 20 : rows.clips_source ? 17 : 14;
    // Four for each chunk, and now and then one for its place.
    const Int for_chunks = ceil_div(9 * tiled::fetches_per_thread(choice, rows), 2);
    // While it gathers, a thread may keep its vectors, beside the place of each element of one.
    const Int to_gather =
        rows.realigns_destination ? kChunkBytes / problem_class.destination_element_bytes - 8 : 0;
    return round_up(for_addresses + for_chunks + for_inputs + std::max<Int>(to_gather, 0), 8);
  }

  void add_terms(const TileEstimate& estimate, CostSum& sum) const override {
    tiled::add_terms(estimate, tiled::gather_of(estimate.tile), sum);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    WindowedStrategy::add_constants(plan, constants);
    tiled::add_rows(constants, plan);
    tiled::add_gather(constants, tiled::gather_of(plan.tile));
  }

  [[nodiscard]] std::vector<std::string> explain(const Plan& plan) const override {
    return tiled::explain(plan);
  }
};

template const Strategy* instance_of<Tiled>();

}  // namespace permuted::strategies
