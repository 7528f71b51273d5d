#include "server/plan/plan.hpp"

namespace permuted {
namespace {

constexpr Int kRegistersPerSm = 65536;
// The least of any architecture that we serve.
constexpr Int kMaxBlocksPerSm = 16;

// What each template needs to compile with no spills, as measured with NVRTC 13.
Int registers_needed(const ProblemClass& facts, const Choice& choice) {
  const Int wide = facts.index_bytes == 8 ? 8 : 0;
  if (const Stages& stages = facts.stages; stages.changes_elements())
    return (stages.conversion.works_in_double() || pairs_in_row(facts, choice) != 0 ? 56 : 40) +
           wide;
  if (choice.strategy == Strategy::kDirect) return 56 + wide;
  // A thread holds a square of elements that is one chunk wide.
  if (choice.strategy == Strategy::kTma) return 40 + 80 / facts.element_bytes / 8 * 8 + wide;
  if (choice.strategy == Strategy::kGeneric)
    return (choice.destination.window.size > 8 * choice.threads ? 64 : 32) + wide;
  return (facts.element_bytes == 1 ? 40 : 32) + wide;
}

// Returns the first of the new slots.
Int add_slots(Recipe& recipe, const PerAxis<int>& axes) {
  const Int first = std::ssize(recipe.slots);
  for (const int axis : axes) recipe.slots.push_back({.axes = {axis}});
  return first;
}

void assign_slots(Plan& plan) {
  const Choice& choice = plan.choice;
  Recipe& recipe = plan.recipe;
  plan.loops = plan_loops(recipe.problem_class, choice);
  recipe.slots.clear();
  for (const Loop& loop : plan.loops) recipe.slots.push_back(loop.slot);
  recipe.grid_slots = std::ssize(plan.loops);
  if (choice.strategy == Strategy::kTma) add_slots(recipe, first_axes(choice.box.size()));
  plan.source_window_slot = add_slots(recipe, choice.source.window.axes);
  plan.destination_window_slot = add_slots(recipe, choice.destination.window.axes);
  plan.source_row_slot = add_slots(recipe, only_in(choice.destination, choice.source));
  plan.destination_row_slot = add_slots(recipe, only_in(choice.source, choice.destination));
  plan.destination_unit_slot = add_slots(recipe, unit_axes(recipe.problem_class, choice));
}

void add_tma_tile(Plan& plan) {
  plan.tma = plan_tma_tile(plan.recipe.problem_class, plan.choice);
  plan.recipe.shared_bytes = plan.tma.shared_bytes;
  plan.recipe.tiles_per_block = plan.choice.tiles_per_block;
  plan.recipe.maps = {plan.tma.source.map, plan.tma.destination.map};
}

}  // namespace

PerAxis<int> unit_axes(const ProblemClass& facts, const Choice& choice) {
  return facts.stages.lane_pairs().empty() ? PerAxis<int>() : choice.destination.whole;
}

unsigned pairs_in_row(const ProblemClass& facts, const Choice& choice) {
  unsigned lanes = facts.axes[0].lanes;
  if (choice.strategy == Strategy::kTiled) {
    for (const PerAxis<int>* axes : {&choice.destination.whole, &choice.destination.window.axes}) {
      for (const int axis : *axes) lanes |= facts.axes[axis].lanes;
    }
  }
  unsigned pairs = 0;
  unsigned bit = 1;
  for (const int lane : facts.stages.lane_pairs()) {
    // A crop's guards only end rows.
    if ((lanes >> lane & 3) != 0 && (lane == kScaleLane || !facts.stages.crops)) pairs |= bit;
    bit *= 2;
  }
  return pairs;
}

Int resident_blocks(const ProblemClass& facts, const Architecture& architecture,
                    const Choice& choice, Int shared_bytes) {
  const Int reserved_bytes = architecture.shared_bytes_per_sm - architecture.shared_bytes_per_block;
  return std::min(
      {architecture.threads_per_sm / choice.threads,
       kRegistersPerSm / (registers_needed(facts, choice) * choice.threads),
       architecture.shared_bytes_per_sm / (round_up(shared_bytes, 128) + reserved_bytes),
       kMaxBlocksPerSm});
}

Plan elaborate(const ProblemClass& facts, const Architecture& architecture, const Choice& choice) {
  Plan plan;
  plan.choice = choice;
  plan.rows = rows_of(facts, choice);
  if (choice.strategy == Strategy::kTiled) plan.gather = plan_gather(facts, choice, plan.rows);
  plan.recipe.problem_class = facts;
  plan.recipe.entry = "permuted_" + std::string(to_string(choice.strategy));
  plan.recipe.threads = choice.threads;
  plan.recipe.shared_bytes = plan.gather.shared_bytes;
  if (choice.strategy == Strategy::kTma) add_tma_tile(plan);
  if (choice.strategy == Strategy::kGeneric && facts.stages.in_place)
    plan.recipe.shared_bytes = plan.rows.tile_bytes;
  plan.blocks_per_sm = resident_blocks(facts, architecture, choice, plan.recipe.shared_bytes);
  assign_slots(plan);
  return plan;
}

Plan reordered(Plan plan, Order order, Int group) {
  plan.choice.order = order;
  plan.choice.group = group;
  assign_slots(plan);
  return plan;
}

Plan with_prefetching(Plan plan, bool prefetches) {
  plan.choice.prefetches = prefetches;
  if (plan.choice.strategy == Strategy::kTma) add_tma_tile(plan);
  return plan;
}

}  // namespace permuted
