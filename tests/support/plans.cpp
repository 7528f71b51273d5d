#include "tests/support/plans.hpp"

namespace permuted::test {

PlannedCase random_planned_case(Random& random, const Architecture& architecture) {
  const Permutation permutation =
      random_permutation(random, random.pick({300, 20'000, 100'000, 200'000}));
  const SizeClass size = random.one_in(10)  ? SizeClass::kSmall
                         : random.one_in(3) ? SizeClass::kMedium
                                            : SizeClass::kLarge;
  ProblemClass facts = classify(canonicalize(lower(permutation)), size);
  if (random.one_in(6)) facts.index_bytes = 8;
  std::vector<Plan> plans;
  if (random.one_in(2)) plans = best_plans(facts, architecture, Strategy::kDirect, 12);
  if (plans.empty() && !random.one_in(8))
    plans = best_plans(facts, architecture, Strategy::kTiled, 30);
  if (plans.empty()) plans = best_plans(facts, architecture, Strategy::kGeneric, 3);
  const Order order = random.pick({Order::kDestination, Order::kSource, Order::kBalanced});
  const Int group = random.pick({1, 1, 2});
  return {permutation, reordered(plans[random.between(0, std::ssize(plans) - 1)], order, group)};
}

}  // namespace permuted::test
