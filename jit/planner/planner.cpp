#include "jit/planner/planner.hpp"

#include "core/base/error.hpp"
#include "jit/planner/cost.hpp"

namespace permuted {
namespace {

// Choices are ranked by a quick estimate. Planning their shared memory in full seldom moves one by
// more than a few places, so only the best few get a full Plan. Further ones are tried while all of
// those are dearer than the next estimate.
constexpr std::size_t kRunnersUp = 4;
constexpr std::size_t kReserves = 30;
constexpr double kNoticeablyDearer = 1.02;

// How many Plans of a forced strategy Tune tries.
constexpr std::size_t kTunedIfForced = 18;
// A Plan that is predicted this much slower than the pick is not worth its compile.
constexpr double kHopelessRatio = 1.4;
// The one Choice::group above 1 that Tune tries.
constexpr Int kTunedGroup = 16;

bool can_group(const Choice& choice) {
  return choice.source.window.exists() && choice.destination.window.exists();
}

struct Estimate {
  double cost;
  Choice choice;
};

// The `count` cheapest Choices by the quick estimate, cheapest first.
std::vector<Estimate> shortlist(const ProblemClass& problem_class, const CostModel& model,
                                const Strategy& strategy, std::size_t count) {
  std::vector<Estimate> best;
  strategy.list_choices(problem_class, [&](const Choice& choice) {
    const double cost = model.estimate(choice);
    if (best.size() == count && cost >= best.back().cost) return;
    best.insert(std::ranges::upper_bound(best, cost, {}, &Estimate::cost), {cost, choice});
    if (best.size() > count) best.pop_back();
  });
  return best;
}

// Takes the order, and the prefetching, that the model likes best.
void choose_order(const CostModel& model, Plan& plan) {
  for (const Order order : kOrders) {
    Plan other = order == plan.choice.order ? plan : reordered(plan, order, 1);
    other.cost = model.cost(other);
    if (other.cost < plan.cost) plan = other;
    if (other.strategy().traits().can_prefetch) {
      other = with_prefetching(other, !other.choice.prefetches);
      other.cost = model.cost(other);
      if (other.cost < plan.cost) plan = other;
    }
    if (plan.loops.size() == 1) break;
  }
}

// The tile with its best block size and order. Nothing if it does not fit an SM.
std::optional<Plan> refine(const ProblemClass& problem_class, const Architecture& architecture,
                           const CostModel& model, Choice choice) {
  std::optional<Plan> best;
  for (const Int threads : choice.strategy->thread_counts(problem_class, choice)) {
    choice.threads = threads;
    Plan plan = elaborate(problem_class, architecture, choice);
    if (plan.blocks_per_sm == 0) continue;
    std::array both{with_other_fetch(plan, architecture), std::optional(std::move(plan))};
    for (std::optional<Plan>& each : both) {
      if (!each) continue;
      each->cost = model.cost(*each);
      if (!best || each->cost < best->cost) best = std::move(each);
    }
  }
  if (best) choose_order(model, *best);
  return best;
}

}  // namespace

std::vector<Plan> best_plans(const ProblemClass& problem_class, const Architecture& architecture,
                             const Strategy& strategy, std::size_t count) {
  std::vector<Plan> plans;
  if (strategy.why_not(problem_class, architecture)) return plans;
  const CostModel model(problem_class, architecture);
  double least = std::numeric_limits<double>::max();
  for (const Estimate& estimate :
       shortlist(problem_class, model, strategy, count + kRunnersUp + kReserves)) {
    if (plans.size() >= count + kRunnersUp && least < estimate.cost * kNoticeablyDearer) break;
    if (std::optional<Plan> plan = refine(problem_class, architecture, model, estimate.choice)) {
      least = std::min(least, plan->cost);
      plans.push_back(std::move(*plan));
    }
  }
  std::ranges::stable_sort(plans, {}, &Plan::cost);
  if (plans.size() > count) plans.resize(count);
  return plans;
}

Plan choose_plan(const ProblemClass& problem_class, const Architecture& architecture,
                 const Strategy* forced) {
  std::optional<Plan> best;
  for (const Strategy* strategy : all_strategies()) {
    if (forced ? strategy != forced : problem_class.size < strategy->traits().least_size) continue;
    for (Plan& plan : best_plans(problem_class, architecture, *strategy, 1)) {
      if (!best || plan.cost * strategy->traits().lead < best->cost) best = std::move(plan);
    }
  }
  if (best) return *best;
  if (forced) {
    reject("strategy: {} cannot be used here: {}", forced->name(),
           forced->why_not(problem_class, architecture)
               .value_or("none of its tiles fits shared memory"));
  }
  // Only an in-place problem can need a tile that is too large for every strategy.
  reject("in_place: {} bytes are permuted among themselves, but shared memory on {} holds {}",
         group_elements(problem_class) * problem_class.destination_element_bytes, architecture.name,
         architecture.shared_bytes_per_block());
}

std::vector<Plan> tuning_candidates(const ProblemClass& problem_class,
                                    const Architecture& architecture, const Strategy* forced) {
  const Plan pick = choose_plan(problem_class, architecture, forced);
  std::vector<Plan> plans{pick};
  const auto add = [&](Plan plan) {
    const auto is_twin = [source = to_string(plan.choice)](const Plan& other) {
      return to_string(other.choice) == source;
    };
    if (plan.blocks_per_sm > 0 && std::ranges::none_of(plans, is_twin))
      plans.push_back(std::move(plan));
  };
  if (pick.strategy().traits().can_prefetch) add(with_prefetching(pick, !pick.choice.prefetches));
  if (std::optional<Plan> other = with_other_fetch(pick, architecture)) add(*std::move(other));
  // The model knows least about order, since that depends on strides that the Class leaves open.
  if (pick.loops.size() > 1) {
    for (const Order order : kOrders) add(reordered(pick, order, 1));
  }
  if (can_group(pick.choice)) {
    add(reordered(pick, Order::kByDestination, kTunedGroup));
  }
  Choice resized = pick.choice;
  for (const Int threads : pick.strategy().thread_counts(problem_class, pick.choice)) {
    resized.threads = threads;
    resized.holds_fetches =
        pick.choice.holds_fetches && pick.strategy().can_hold_fetches(problem_class, resized);
    add(elaborate(problem_class, architecture, resized));
  }
  for (const Strategy* strategy : all_strategies()) {
    if (forced && strategy != forced) continue;
    const std::size_t count = forced ? kTunedIfForced : strategy->traits().tuned_plans;
    for (Plan& plan : best_plans(problem_class, architecture, *strategy, count)) {
      if (plan.cost < pick.cost * kHopelessRatio) add(std::move(plan));
    }
  }
  return plans;
}

bool is_listed(const ProblemClass& problem_class, const Architecture& architecture,
               const Choice& choice) {
  const Strategy& strategy = *choice.strategy;
  if (strategy.why_not(problem_class, architecture) ||
      (choice.group != 1 && (choice.group != kTunedGroup || !can_group(choice))) ||
      (choice.prefetches && !strategy.traits().can_prefetch))
    return false;
  bool found = false;
  strategy.list_choices(problem_class, [&](const Choice& listed) {
    found |= listed.source == choice.source && listed.destination == choice.destination &&
             listed.shares_window == choice.shares_window && listed.box == choice.box &&
             listed.tiles_per_block == choice.tiles_per_block &&
             listed.boundary_bytes == choice.boundary_bytes &&
             listed.store_bytes == choice.store_bytes &&
             std::ranges::count(strategy.thread_counts(problem_class, listed), choice.threads) > 0;
  });
  return found && (!choice.holds_fetches || strategy.can_hold_fetches(problem_class, choice));
}

}  // namespace permuted
