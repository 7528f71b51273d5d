#include "jit/kernel_design.hpp"

#include <fmt/format.h>

#include "core/classify/coarse_class.hpp"
#include "jit/codegen/render.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/planner/cost.hpp"

namespace permuted {

namespace {

std::optional<Plan> tuned_plan(const ProblemClass& problem_class, const Target& target,
                               const Choice& winner) {
  const bool is_wanted = target.strategy == nullptr || target.strategy == winner.strategy;
  if (!is_wanted || !is_listed(problem_class, target.architecture, winner)) return std::nullopt;
  Plan plan = elaborate(problem_class, target.architecture, winner);
  plan.cost = CostModel(problem_class, target.architecture).cost(plan);
  return plan.blocks_per_sm > 0 ? std::optional(std::move(plan)) : std::nullopt;
}

}  // namespace

std::string Demand::text() const {
  return fmt::format("{} {} {} {}", to_string(fine), coarse ? to_string(*coarse) : "", takes_tuning,
                     fmt::join(exact ? fingerprint_of(*exact) : Fingerprint(), ","));
}

Demand demand_for(const Canonical& problem, Tier tier, bool forces_strategy) {
  Demand demand{classify(problem, forces_strategy)};
  if (tier == Tier::kExact) {
    demand.exact = problem;
  } else {
    demand.coarse = coarse_class(problem, demand.fine, forces_strategy);
  }
  return demand;
}

ChosenPlan choose_tuned_plan(const Demand& demand, const Target& target,
                             const std::optional<Choice>& winner) {
  std::optional<Plan> tuned = winner ? tuned_plan(demand.fine, target, *winner) : std::nullopt;
  const bool is_tuned = tuned.has_value();
  Plan plan = is_tuned ? *std::move(tuned)
                       : choose_plan(demand.coarse.value_or(demand.fine), target.architecture,
                                     target.strategy);
  if (demand.exact)
    plan.recipe.exact_geometries = geometries_of(bind_problem(plan.recipe, *demand.exact));
  return {std::move(plan), is_tuned};
}

KernelDesign design_kernel(const ChosenPlan& chosen, const Architecture& architecture,
                           const std::string& nvrtc_identity) {
  const Plan& plan = chosen.plan;
  internal::Compilation compilation = generated_compilation(render_source(plan), architecture.name);
  compilation.set_label(plan.recipe.entry);
  const Key key = kernel_key(compilation, nvrtc_identity);
  return {plan.recipe, &plan.strategy(), chosen.is_tuned, std::move(compilation), nvrtc_identity,
          key};
}

}  // namespace permuted
