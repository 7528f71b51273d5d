#include "server/plan/planner.hpp"

#include "core/error.hpp"
#include "server/plan/candidates.hpp"
#include "server/plan/cost.hpp"

namespace permuted {
namespace {

// Bank conflicts seldom change the ranking by more than this many places.
constexpr std::size_t kRunnersUp = 5;

struct Estimate {
  double cost;
  Choice choice;
};

// The `count` cheapest Choices by the quick estimate, cheapest first.
std::vector<Estimate> shortlist(const ProblemClass& facts, const Architecture& architecture,
                                Strategy strategy, std::size_t count) {
  std::vector<Estimate> best;
  list_choices(strategy, facts, [&](const Choice& choice) {
    const double cost = estimate_cost(facts, architecture, choice);
    if (best.size() == count && cost >= best.back().cost) return;
    best.insert(std::ranges::upper_bound(best, cost, {}, &Estimate::cost), {cost, choice});
    if (best.size() > count) best.pop_back();
  });
  return best;
}

}  // namespace

std::vector<Plan> best_plans(const ProblemClass& facts, const Architecture& architecture,
                             Strategy strategy, std::size_t count) {
  std::vector<Plan> plans;
  if (why_not(strategy, facts)) return plans;
  for (const Estimate& estimate : shortlist(facts, architecture, strategy, count + kRunnersUp)) {
    Plan plan = elaborate(facts, estimate.choice);
    if (plan.recipe.shared_bytes > architecture.shared_bytes_per_block) continue;
    plan.cost = cost_of(plan, architecture);
    plans.push_back(std::move(plan));
  }
  std::ranges::stable_sort(plans, {}, &Plan::cost);
  if (plans.size() > count) plans.resize(count);
  return plans;
}

Plan choose_plan(const ProblemClass& facts, const Architecture& architecture,
                 std::optional<Strategy> forced) {
  std::optional<Plan> best;
  for (const Strategy strategy : kStrategies) {
    if (forced && strategy != *forced) continue;
    for (Plan& plan : best_plans(facts, architecture, strategy, 1)) {
      if (!best || plan.cost < best->cost) best = std::move(plan);
    }
  }
  if (best) return *best;
  const Strategy strategy = forced.value_or(Strategy::kGeneric);
  reject("strategy: {} cannot be used here: {}", to_string(strategy),
         why_not(strategy, facts).value_or("none of its tiles fits shared memory"));
}

std::vector<Plan> tuning_candidates(const ProblemClass& facts, const Architecture& architecture,
                                    std::optional<Strategy> forced) {
  std::vector<Plan> plans{choose_plan(facts, architecture, forced)};
  for (const Strategy strategy : kStrategies) {
    if (forced && strategy != *forced) continue;
    for (Plan& plan : best_plans(facts, architecture, strategy, 8)) {
      if (to_string(plan.choice) != to_string(plans[0].choice)) plans.push_back(std::move(plan));
    }
  }
  return plans;
}

}  // namespace permuted
