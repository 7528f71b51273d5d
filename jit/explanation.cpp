#include "jit/explanation.hpp"

#include <fmt/format.h>

#include "core/launch/built_in.hpp"

namespace permuted {
namespace {

std::string describe(const Canonical& problem) {
  std::vector<std::string> axes;
  for (const Axis& axis : problem.axes) {
    axes.push_back(
        fmt::format("{}:({},{})", axis.extent, axis.source_stride(), axis.destination_stride()));
  }
  if (problem.stages.has_nibbles) {
    return fmt::format("4-bit elements; axes from 0 as extent:(source,destination) strides: {}",
                       fmt::join(axes, " "));
  }
  return fmt::format(
      "{}-byte elements{}{}; axes from 0 as extent:(source,destination) byte strides: {}",
      problem.source().element_bytes,
      problem.destination().element_bytes == problem.source().element_bytes
          ? ""
          : fmt::format(" to {}-byte ones", problem.destination().element_bytes),
      problem.pages() == 1 ? "" : fmt::format(", in each of {} pages", problem.pages()),
      fmt::join(axes, " "));
}

std::string why_it_lost(const Strategy& strategy, const ChosenPlan& chosen, const Target& target) {
  const ProblemClass& problem_class = chosen.plan.problem_class();
  if (const std::optional<std::string> rule = strategy.why_not(problem_class, target.architecture))
    return *rule;
  const std::vector<Plan> best = best_plans(problem_class, target.architecture, strategy, 1);
  if (best.empty()) return "none of its tiles fits shared memory";

  const std::string prediction = fmt::format("predicted {:.3f} of copy speed; ", 1 / best[0].cost);
  if (chosen.is_tuned) return prediction + "tuning chose another";
  if (target.strategy != nullptr) return prediction + "another was forced";
  if (best[0].cost >= chosen.plan.cost) return prediction + "another is faster";
  return fmt::format("{}that is too little to pay for {}", prediction,
                     strategy.traits().uncounted_cost);
}

void write_tiers(const Canonical& problem, const ChosenPlan& exact, const Target& target,
                 v1::ExplainResponse& response) {
  const bool is_forced = target.strategy != nullptr;
  response.add_tiers(!is_forced && bind_built_in(problem)
                         ? "built-in: serves the first calls"
                         : "built-in: none serves this, so the first call waits");
  const KernelSpec spec = spec_for(problem, Tier::kClass, is_forced);
  const Plan plan = exact.is_tuned && exact.plan.problem_class() == spec.fine
                        ? exact.plan
                        : choose_tuned_plan(spec, target.for_any_card(), std::nullopt).plan;
  response.add_tiers(
      fmt::format("class: {}, for {}", to_string(plan.choice), to_string(plan.problem_class())));
  response.add_tiers("exact: the plan above, with the extents and strides compiled in");
}

}  // namespace

void write_explanation(const Canonical& problem, const ChosenPlan& chosen, const Target& target,
                       v1::ExplainResponse& response) {
  const Plan& plan = chosen.plan;
  response.set_strategy(std::string(plan.strategy().name()));
  response.set_canonical(describe(problem));
  response.set_problem_class(to_string(plan.config.problem_class));
  response.set_predicted_share(1 / plan.cost);
  response.set_tuned(chosen.is_tuned);
  response.add_plan(to_string(plan.choice));
  response.add_plan(fmt::format(
      "{} blocks of {} threads; each moves up to {} bytes, with {} of shared memory",
      bind_launch(plan.config, problem).blocks, plan.config.threads,
      plan.tile.rows.tile_bytes * plan.config.tiles_per_block, plan.config.shared_bytes));
  for (const std::string& line : plan.strategy().explain(plan)) response.add_plan(line);
  for (const InputRead& read : plan.tile.inputs) response.add_plan(to_string(read));
  write_tiers(problem, chosen, target, response);
  for (const Strategy* strategy : all_strategies()) {
    if (strategy == &plan.strategy()) continue;
    v1::ExplainResponse::Alternative& alternative = *response.add_alternatives();
    alternative.set_strategy(std::string(strategy->name()));
    alternative.set_reason(why_it_lost(*strategy, chosen, target));
  }
}

}  // namespace permuted
