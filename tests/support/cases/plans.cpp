#include "tests/support/cases/plans.hpp"

#include "core/base/error.hpp"
#include "jit/strategies/tiled/gather.hpp"
#include "tests/support/cases/layouts.hpp"

namespace permuted::test {
namespace {

std::vector<Int> pitched_strides(Random& random, const std::vector<Int>& shape, Int element_bytes) {
  std::vector<Int> strides(shape.size());
  Int stride = 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride = round_up(stride * shape[i] + (random.one_in(4) ? 20 : 0), kChunkBytes / element_bytes);
  }
  return strides;
}

Plan with_any_threads(Random& random, const Plan& plan, const Architecture& architecture) {
  Choice choice = plan.choice;
  const PerAxis<Int> counts = plan.strategy().thread_counts(plan.problem_class(), choice);
  choice.threads = counts[random.between(0, std::ssize(counts) - 1)];
  choice.holds_fetches &= plan.strategy().can_hold_fetches(plan.problem_class(), choice);
  Plan other = elaborate(plan.problem_class(), architecture, choice);
  return other.blocks_per_sm > 0 ? other : plan;
}

}  // namespace

Plan any_plan(Random& random, const Canonical& problem, const Architecture& architecture) {
  const SizeClass size = random.one_in(10)  ? SizeClass::kSmall
                         : random.one_in(3) ? SizeClass::kMedium
                                            : SizeClass::kLarge;
  ProblemClass problem_class = classify(problem, size);
  if (random.one_in(6)) problem_class.index_bytes = 8;
  const bool is_exact = random.one_in(2);
  if (is_exact) problem_class = exact_class(problem, problem_class);
  std::vector<Plan> plans;
  const auto try_strategy = [&](std::string_view name, std::size_t count) {
    if (plans.empty()) plans = best_plans(problem_class, architecture, *find_strategy(name), count);
  };
  if (random.one_in(3)) try_strategy("turn", 5);
  if (random.one_in(2)) try_strategy("direct", 12);
  if (!random.one_in(5)) try_strategy("tiled", 30);
  try_strategy("generic", 24);
  if (plans.empty()) fail(Code::kInternal, "no plan for {}", to_string(problem_class));
  const Order order = random.pick({Order::kByDestination, Order::kBySource, Order::kBalanced});
  const Int group = random.pick({1, 1, 2});
  const Plan& plan = plans[random.between(0, std::ssize(plans) - 1)];
  Plan chosen = reordered(with_any_threads(random, plan, architecture), order, group);
  if (std::optional<Plan> other = with_other_fetch(chosen, architecture); other && random.one_in(2))
    chosen = *std::move(other);
  if (is_exact) compile_in(chosen, problem);
  return chosen;
}

PlannedCase with_any_plan(Random& random, const Permutation& permutation,
                          const Architecture& architecture) {
  return {permutation, any_plan(random, canonicalize(lower(permutation)), architecture)};
}

PlannedCase random_planned_case(Random& random, const Architecture& architecture) {
  return with_any_plan(random,
                       random_permutation(random, random.pick({300, 20'000, 100'000, 200'000})),
                       architecture);
}

PlannedCase random_layout_case(Random& random, const Architecture& architecture) {
  return with_any_plan(random, random_layout_permutation(random, random.pick({2'000, 20'000})),
                       architecture);
}

PlannedCase random_gapped_case(Random& random, const Architecture& architecture) {
  while (true) {
    PlannedCase each = with_any_plan(random, random_gapped_permutation(random), architecture);
    if (each.plan.tile.rows.has_source_gaps) return each;
  }
}

PlannedCase random_bundled_case(Random& random, const Architecture& architecture) {
  while (true) {
    const Permutation permutation =
        random.one_in(5) ? random_gapped_permutation(random)
                         : random_permutation(random, random.pick({20'000, 200'000}));
    if (parse_dtype(permutation.dtype).bytes > 2) continue;
    PlannedCase each = with_any_plan(random, permutation, architecture);
    const auto* gather = std::any_cast<strategies::tiled::Gather>(&each.plan.tile.details);
    if (gather != nullptr && gather->bundle_segments > 1) return each;
  }
}

PlannedCase random_tma_case(Random& random, const Architecture& architecture) {
  while (true) {
    Permutation permutation = random_permutation(random, random.pick({3'000, 30'000, 150'000}));
    const Int bytes = parse_dtype(permutation.dtype).bytes;
    permutation.source_strides = pitched_strides(random, permutation.shape, bytes);
    permutation.destination_strides = pitched_strides(random, result_shape_of(permutation), bytes);
    permutation.source_alignment = permutation.destination_alignment = random.pick({0, 16});
    const SizeClass size = random.pick({SizeClass::kMedium, SizeClass::kLarge});
    ProblemClass problem_class = classify(canonicalize(lower(permutation)), size);
    if (random.one_in(6)) problem_class.index_bytes = 8;
    const std::vector<Plan> plans =
        best_plans(problem_class, architecture, *find_strategy("tma"), 30);
    if (plans.empty()) continue;
    const Order order = random.pick({Order::kByDestination, Order::kBySource, Order::kBalanced});
    return {permutation, reordered(plans[random.between(0, std::ssize(plans) - 1)], order, 1)};
  }
}

}  // namespace permuted::test
