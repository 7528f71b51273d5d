// For aligned views of narrow elements, nibbles included. Threads turn small blocks in their
// registers, so that shared memory moves only whole words.
#include <fmt/format.h>

#include "jit/codegen/constants.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/strategy.hpp"
#include "jit/planner/tile_estimate.hpp"
#include "jit/strategies/instance.hpp"
#include "jit/strategies/turn/tile_bits.hpp"

namespace permuted::strategies {
namespace turn {
namespace {

constexpr Int kMaxElementBytes = 4;
constexpr Int kMaxThreads = 512;
constexpr Int kMinTileBytes = 2 * kKiB;

Int real_bytes(const ProblemClass& problem_class, Int elements) {
  return elements * problem_class.element_bytes / class_bytes(problem_class, 1);
}

Int chunks_in(const ProblemClass& problem_class, const PerAxis<Int>& box) {
  return real_bytes(problem_class, saturating_product(box)) / kChunkBytes;
}

// A thread moves about this many chunks, unless its block of registers has more.
Int threads_for(const ProblemClass& problem_class, const PerAxis<Int>& box, Int per_thread) {
  const Int blocks = Int{1} << plan_bits(problem_class, box).blocks.size();
  return std::clamp(std::min(blocks, chunks_in(problem_class, box) / per_thread), kWarpThreads,
                    kMaxThreads);
}

bool is_ragged(const AxisClass& axis, Int box) { return axis.extent_multiple < box; }

void add_terms(const TileEstimate& estimate, CostSum& sum) {
  const double turns = 1 / estimate.fill;
  const TileRows& rows = estimate.tile.rows;
  estimate.add_common(estimate.source_run(), {.phases = 1}, sum);
  estimate.add_loads_through_l1(sum);
  sum.add(kIssueLoads, turns);
  sum.add(kIssueStores, turns);
  sum.add(kPassesDestinationRows, 1 / real(rows.destination_row_bytes));
  sum.add(kPassesLines, 512 / real(std::min<Int>(rows.source_row_bytes, 128)));
}

void add_bits(Constants& constants, std::string_view name, const TileBits& bits) {
  std::vector<std::string> members;
  for (const auto& [axis, step, cell] : bits)
    members.push_back(fmt::format("TileBit<{}, {}, {}>", axis, step, cell));
  constants.type(name, "TileBits", members);
}

void add_constants(const Plan& plan, Constants& constants) {
  const PerAxis<Int>& box = plan.choice.box;
  PerAxis<int> loop_axes;
  std::uint64_t ragged = 0;
  for (const Loop& loop : plan.loops) {
    const int axis = loop_axes.emplace_back(loop.dim.axes[0]);
    if (is_ragged(plan.problem_class().axes[axis], box[axis])) ragged |= std::uint64_t{1} << axis;
  }
  constants.flag("kPrefetches", plan.choice.prefetches);
  constants.number("kRank", std::ssize(box));
  constants.number("kLoops", std::ssize(loop_axes));
  constants.type("LoopAxes", "Numbers", loop_axes);
  constants.type("Box", "Numbers", box);
  constants.value("kRaggedAxes", fmt::format("{:#b}ULL", ragged));

  const BitPlan bits = plan_bits(plan.problem_class(), box);
  std::vector<std::string> swaps;
  for (const auto& [low, high] : bits.swaps)
    swaps.push_back(fmt::format("Swap<{}, {}>", low, high));
  add_bits(constants, "Blocks", bits.blocks);
  add_bits(constants, "Loads", bits.loads);
  constants.type("Turn", "Swaps", swaps);
  add_bits(constants, "Vectors", bits.vectors);
  add_bits(constants, "Stores", bits.stores);
}

}  // namespace
}  // namespace turn

class Turn : public Strategy {
 public:
  Turn() : Strategy({.name = "turn", .can_prefetch = true, .tuned_plans = 4}) {}

  [[nodiscard]] std::optional<std::string> why_not(const ProblemClass& problem_class,
                                                   const Architecture&) const override {
    if (auto rule = why_no_runs(problem_class)) return rule;
    if (problem_class.stages.changes_elements() || problem_class.stages.in_place)
      return "it only moves elements, with no cast or padding, and not in place";
    if (!problem_class.source_remap.empty() || !problem_class.destination_remap.empty())
      return "it needs plain strides, but a side has a swizzle or more";
    if (problem_class.element_bytes > turn::kMaxElementBytes)
      return "it turns elements of up to 4 bytes";
    if (problem_class.source_step != 1 || !turn::least_box(problem_class))
      return "each side must consist of aligned chunks of 16 bytes, with a power of two along each "
             "axis";
    return std::nullopt;
  }

  void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const override {
    PerAxis<Int> box = turn::least_box(problem_class).value();
    for (Int bytes = turn::kMinTileBytes; bytes <= 64 * kKiB; bytes *= 2) {
      const Int elements = turn::class_bytes(problem_class, bytes) / problem_class.element_bytes;
      const PerAxis<Int> before = std::exchange(box, turn::grown_box(problem_class, box, elements));
      if (box == before && bytes > turn::kMinTileBytes) return;
      sink({.strategy = this, .threads = turn::threads_for(problem_class, box, 4), .box = box});
    }
  }

  [[nodiscard]] PerAxis<Int> thread_counts(const ProblemClass& problem_class,
                                           const Choice& choice) const override {
    PerAxis<Int> counts;
    for (const Int per_thread : {1, 2, 4}) {
      const Int threads = turn::threads_for(problem_class, choice.box, per_thread);
      if (counts.empty() || counts.back() != threads) counts.push_back(threads);
    }
    return counts;
  }

  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override {
    const auto run_bytes = [&](const PerAxis<int>& chain) {
      return turn::real_bytes(problem_class, turn::run_of(problem_class, choice.box, chain));
    };
    const PerAxis<int> destination_chain = first_axes(problem_class.destination_chain);
    TileRows rows{.tile_bytes = turn::chunks_in(problem_class, choice.box) * kChunkBytes,
                  .source_row_bytes = run_bytes(problem_class.source_chain),
                  .destination_row_bytes = run_bytes(destination_chain)};
    rows.destination_unit_bytes = rows.destination_row_bytes;
    rows.source_alignment = row_alignment(
        problem_class, turn::axes_of_run(problem_class, choice.box, problem_class.source_chain), {},
        rows.source_row_bytes, problem_class.source_alignment, &AxisClass::source_stride_multiple);
    rows.destination_alignment = row_alignment(
        problem_class, turn::axes_of_run(problem_class, choice.box, destination_chain), {},
        rows.destination_row_bytes, problem_class.destination_alignment,
        &AxisClass::destination_stride_multiple);
    return {.rows = rows, .shared_bytes = rows.tile_bytes};
  }

  [[nodiscard]] std::vector<Loop> loops(const ProblemClass& problem_class,
                                        const Choice& choice) const override {
    std::vector<Loop> all;
    for (int axis = 0; axis < std::ssize(choice.box); ++axis) {
      const AxisClass& known = problem_class.axes[axis];
      const bool is_whole = known.is_exact() && known.max_extent == choice.box[axis];
      if (!is_whole || (all.empty() && axis + 1 == std::ssize(choice.box)))
        all.push_back({.dim = {.axes = {axis}, .step = choice.box[axis]}});
    }
    sort_loops(problem_class, choice.order, all);
    return all;
  }

  [[nodiscard]] std::vector<PerAxis<int>> dim_groups(const ProblemClass&,
                                                     const Choice& choice) const override {
    return {first_axes(choice.box.size())};
  }

  // A thread holds all of its chunks at once.
  [[nodiscard]] Int registers(const ProblemClass& problem_class,
                              const Choice& choice) const override {
    return 24 + 5 * ceil_div(turn::chunks_in(problem_class, choice.box), choice.threads);
  }

  void add_terms(const TileEstimate& estimate, CostSum& sum) const override {
    turn::add_terms(estimate, sum);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    turn::add_constants(plan, constants);
  }

  [[nodiscard]] std::string describe_tile(const Choice& choice) const override {
    return fmt::format("box=[{}] threads={} order={}", fmt::join(choice.box, ","), choice.threads,
                       to_string(choice.order));
  }
};

template const Strategy* instance_of<Turn>();

}  // namespace permuted::strategies
