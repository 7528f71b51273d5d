#include "server/plan/plan.hpp"

namespace permuted {
namespace {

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
  plan.source_window_slot = add_slots(recipe, choice.source.window.axes);
  plan.destination_window_slot = add_slots(recipe, choice.destination.window.axes);
  plan.source_row_slot = add_slots(recipe, only_in(choice.destination, choice.source));
  plan.destination_row_slot = add_slots(recipe, only_in(choice.source, choice.destination));
}

}  // namespace

Plan elaborate(const ProblemClass& facts, const Choice& choice) {
  Plan plan;
  plan.choice = choice;
  plan.rows = rows_of(facts, choice);
  if (choice.strategy == Strategy::kTiled) plan.gather = plan_gather(facts, choice, plan.rows);
  plan.recipe.problem_class = facts;
  plan.recipe.entry = "permuted_" + std::string(to_string(choice.strategy));
  plan.recipe.threads = choice.threads;
  plan.recipe.shared_bytes = plan.gather.shared_bytes;
  assign_slots(plan);
  return plan;
}

Plan reordered(Plan plan, Order order, Int group) {
  plan.choice.order = order;
  plan.choice.group = group;
  assign_slots(plan);
  return plan;
}

}  // namespace permuted
