#include "server/plan/planner.hpp"

#include "core/error.hpp"
#include "server/plan/candidates.hpp"
#include "server/plan/cost.hpp"

namespace permuted {
namespace {

// Planning shared memory seldom changes the ranking by more than a few places. Where it makes all
// of those much dearer than their estimates, more are tried.
constexpr std::size_t kRunnersUp = 4;
constexpr std::size_t kReserves = 10;
constexpr double kMuchDearer = 1.06;

// Tune's breadth. A Plan predicted this much slower than the pick is not worth its compile.
constexpr std::size_t kTunedTiles = 18;
constexpr std::size_t kTunedBoxes = 6;
constexpr std::size_t kTunedOthers = 3;
constexpr double kHopelessRatio = 1.4;

// TMA has weights of its own, and must lead by more than the two models may disagree.
constexpr double kTmaLead = 1.025;

// Each TMA launch encodes two tensor maps on the host, which only a large tensor hides.
bool may_pick(Strategy strategy, const ProblemClass& facts) {
  return strategy != Strategy::kTma || facts.size == SizeClass::kLarge;
}

struct Estimate {
  double cost;
  Choice choice;
};

// The `count` cheapest Choices by the quick estimate, cheapest first.
std::vector<Estimate> shortlist(const ProblemClass& facts, const CostModel& model,
                                Strategy strategy, std::size_t count) {
  std::vector<Estimate> best;
  list_choices(strategy, facts, [&](const Choice& choice) {
    const double cost = model.estimate(choice);
    if (best.size() == count && cost >= best.back().cost) return;
    best.insert(std::ranges::upper_bound(best, cost, {}, &Estimate::cost), {cost, choice});
    if (best.size() > count) best.pop_back();
  });
  return best;
}

// Takes the order, and the prefetching, that the model likes best.
void choose_order(const CostModel& model, Plan& plan) {
  for (const Order order : {Order::kDestination, Order::kSource, Order::kBalanced}) {
    Plan other = order == plan.choice.order ? plan : reordered(plan, order, 1);
    other.cost = model.cost(other);
    if (other.cost < plan.cost) plan = other;
    if (can_prefetch(other.choice.strategy)) {
      other = with_prefetching(other, !other.choice.prefetches);
      other.cost = model.cost(other);
      if (other.cost < plan.cost) plan = other;
    }
    if (plan.loops.size() == 1) break;
  }
}

// The tile with its best block size and order. Nothing if it does not fit an SM.
std::optional<Plan> refine(const ProblemClass& facts, const Architecture& architecture,
                           const CostModel& model, Choice choice) {
  std::optional<Plan> best;
  for (const Int threads : thread_counts(facts, choice)) {
    choice.threads = threads;
    Plan plan = elaborate(facts, architecture, choice);
    if (plan.blocks_per_sm == 0) continue;
    plan.cost = model.cost(plan);
    if (!best || plan.cost < best->cost) best = std::move(plan);
  }
  if (best) choose_order(model, *best);
  return best;
}

}  // namespace

std::vector<Plan> best_plans(const ProblemClass& facts, const Architecture& architecture,
                             Strategy strategy, std::size_t count) {
  std::vector<Plan> plans;
  if (why_not(strategy, facts, architecture)) return plans;
  const CostModel model(facts, architecture);
  double least = std::numeric_limits<double>::max();
  for (const Estimate& estimate :
       shortlist(facts, model, strategy, count + kRunnersUp + kReserves)) {
    if (plans.size() >= count + kRunnersUp && least < estimate.cost * kMuchDearer) break;
    if (std::optional<Plan> plan = refine(facts, architecture, model, estimate.choice)) {
      least = std::min(least, plan->cost);
      plans.push_back(std::move(*plan));
    }
  }
  std::ranges::stable_sort(plans, {}, &Plan::cost);
  if (plans.size() > count) plans.resize(count);
  return plans;
}

Plan choose_plan(const ProblemClass& facts, const Architecture& architecture,
                 std::optional<Strategy> forced) {
  std::optional<Plan> best;
  for (const Strategy strategy : kStrategies) {
    if (forced ? strategy != *forced : !may_pick(strategy, facts)) continue;
    const double lead = strategy == Strategy::kTma ? kTmaLead : 1;
    for (Plan& plan : best_plans(facts, architecture, strategy, 1)) {
      if (!best || plan.cost * lead < best->cost) best = std::move(plan);
    }
  }
  if (best) return *best;
  if (facts.stages.in_place && !forced) {
    reject("in_place: {} bytes are permuted among themselves, but shared memory on {} holds {}",
           group_elements(facts) * facts.destination_element_bytes, architecture.name,
           architecture.shared_bytes_per_block);
  }
  const Strategy strategy = forced.value_or(Strategy::kGeneric);
  reject("strategy: {} cannot be used here: {}", to_string(strategy),
         why_not(strategy, facts, architecture).value_or("none of its tiles fits shared memory"));
}

std::vector<Plan> tuning_candidates(const ProblemClass& facts, const Architecture& architecture,
                                    std::optional<Strategy> forced) {
  const Plan pick = choose_plan(facts, architecture, forced);
  std::vector<Plan> plans{pick};
  const auto add = [&](Plan plan) {
    const auto is_twin = [source = to_string(plan.choice)](const Plan& other) {
      return to_string(other.choice) == source;
    };
    if (plan.blocks_per_sm > 0 && std::ranges::none_of(plans, is_twin))
      plans.push_back(std::move(plan));
  };
  if (can_prefetch(pick.choice.strategy)) add(with_prefetching(pick, !pick.choice.prefetches));
  // The model knows least about order, since that depends on strides that the Class leaves open.
  if (pick.loops.size() > 1) {
    for (const Order order : {Order::kDestination, Order::kSource, Order::kBalanced})
      add(reordered(pick, order, 1));
  }
  if (pick.choice.source.window.exists() && pick.choice.destination.window.exists()) {
    add(reordered(pick, Order::kDestination, kTunedGroup));
  }
  Choice resized = pick.choice;
  for (const Int threads : thread_counts(facts, pick.choice)) {
    resized.threads = threads;
    add(elaborate(facts, architecture, resized));
  }
  for (const Strategy strategy : kStrategies) {
    if (forced && strategy != *forced) continue;
    const std::size_t count = forced || strategy == Strategy::kTiled ? kTunedTiles
                              : strategy == Strategy::kTma           ? kTunedBoxes
                                                                     : kTunedOthers;
    for (Plan& plan : best_plans(facts, architecture, strategy, count)) {
      if (plan.cost < pick.cost * kHopelessRatio) add(std::move(plan));
    }
  }
  return plans;
}

}  // namespace permuted
