#include "jit/kernel_design.hpp"

#include "jit/codegen/render.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/planner/cost.hpp"

namespace permuted {

ChosenPlan choose_tuned_plan(const ProblemClass& problem_class, const Target& target,
                             const std::optional<Choice>& winner) {
  const bool is_wanted =
      winner && (target.strategy == nullptr || target.strategy == winner->strategy);
  if (is_wanted && is_listed(problem_class, target.architecture, *winner)) {
    Plan plan = elaborate(problem_class, target.architecture, *winner);
    plan.cost = CostModel(problem_class, target.architecture).cost(plan);
    if (plan.blocks_per_sm > 0) return {plan, true};
  }
  return {choose_plan(problem_class, target.architecture, target.strategy), false};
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
