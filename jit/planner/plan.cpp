#include "jit/planner/plan.hpp"

#include "jit/planner/strategy.hpp"

namespace permuted {
namespace {

// The lowest limit among the architectures that we support.
constexpr Int kMaxBlocksPerSm = 16;

// What a thread needs to compile with no spills, as measured with NVRTC 13.
Int registers_needed(const ProblemClass& problem_class, const Choice& choice) {
  const Int for_wide_indices = problem_class.index_bytes == 8 ? kRegistersForWideIndices : 0;
  const Stages& stages = problem_class.stages;
  const Int least = choice.strategy->least_registers(problem_class, choice);
  if (!stages.changes_elements())
    return std::max(least, choice.strategy->registers(problem_class, choice)) + for_wide_indices;
  const bool is_heavy =
      stages.expression.is_wide() || offsets_within_store(problem_class, choice).any();
  return std::max<Int>(least, is_heavy ? 56 : 40) + for_wide_indices;
}

// Each of an SM's four partitions has its own registers, and holds only whole warps.
Int threads_that_fit(Int registers) {
  constexpr Int kThreadsAtOnce = 4 * kWarpThreads;
  return kRegistersPerSm / (round_up(registers, 8) * kThreadsAtOnce) * kThreadsAtOnce;
}

void assign_dims(Plan& plan) {
  std::vector<Dim>& dims = plan.config.dims;
  plan.loops = plan.strategy().loops(plan.problem_class(), plan.choice);
  plan.config.grid_dims = std::ssize(plan.loops);
  dims.clear();
  for (const Loop& loop : plan.loops) dims.push_back(loop.dim);

  plan.first_dims.clear();
  for (const PerAxis<int>& group : plan.strategy().dim_groups(plan.problem_class(), plan.choice)) {
    plan.first_dims.push_back(std::ssize(dims));
    for (const int axis : group) dims.push_back({.axes = {axis}});
  }
}

}  // namespace

OffsetSet offsets_within_store(const ProblemClass& problem_class, const Choice& choice) {
  OffsetSet varying;
  for (const int axis : choice.strategy->axes_within_store(choice))
    varying |= problem_class.axes[axis].varying;
  // A crop's masks only say where a row ends, so no single element needs them.
  return problem_class.stages.crops ? varying & OffsetSet((1U << kMaxFurtherInputs) - 1) : varying;
}

Int resident_blocks(const ProblemClass& problem_class, const Architecture& architecture,
                    const Choice& choice, Int shared_bytes) {
  const Int bytes_per_sm = architecture.card.shared_bytes_per_sm;
  const Int reserved_bytes = bytes_per_sm - architecture.shared_bytes_per_block();
  return std::min({architecture.threads_per_sm / choice.threads,
                   threads_that_fit(registers_needed(problem_class, choice)) / choice.threads,
                   bytes_per_sm / (round_up(shared_bytes, 128) + reserved_bytes),
                   problem_class.stages.has_few_blocks ? 1 : kMaxBlocksPerSm});
}

Plan elaborate(const ProblemClass& problem_class, const Architecture& architecture,
               const Choice& choice) {
  const Strategy& strategy = *choice.strategy;
  Plan plan{.choice = choice, .tile = strategy.lay_out(problem_class, choice)};
  plan.config = {.problem_class = problem_class,
                 .entry = "permuted_" + std::string(strategy.name()),
                 .threads = choice.threads,
                 .shared_bytes = plan.tile.shared_bytes,
                 .tiles_per_block = choice.tiles_per_block,
                 .maps = strategy.maps(problem_class, choice)};
  plan.blocks_per_sm = resident_blocks(problem_class, architecture, choice, plan.tile.shared_bytes);
  assign_dims(plan);
  return plan;
}

Plan reordered(Plan plan, Order order, Int group) {
  plan.choice.order = order;
  plan.choice.group = group;
  assign_dims(plan);
  return plan;
}

std::optional<Plan> with_other_fetch(const Plan& plan, const Architecture& architecture) {
  if (!plan.strategy().can_hold_fetches(plan.problem_class(), plan.choice)) return std::nullopt;
  Choice choice = plan.choice;
  choice.holds_fetches = !choice.holds_fetches;
  Plan other = elaborate(plan.problem_class(), architecture, choice);
  return other.blocks_per_sm > 0 ? std::optional(std::move(other)) : std::nullopt;
}

Plan with_prefetching(Plan plan, bool prefetches) {
  plan.choice.prefetches = prefetches;
  plan.config.maps = plan.strategy().maps(plan.problem_class(), plan.choice);
  return plan;
}

}  // namespace permuted
