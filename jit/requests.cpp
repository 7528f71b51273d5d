#include "jit/requests.hpp"

#include "core/base/error.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/lists.hpp"
#include "proto/wire/recipe.hpp"

namespace permuted {

Analysis analyse(Problem problem, std::optional<Tier> tier, bool forces_strategy) {
  Analysis analysis{.problem = std::move(problem)};
  if (analysis.problem.elements() == 0) return analysis;
  analysis.canonical = canonicalize(analysis.problem);
  analysis.demand = tier ? demand_for(analysis.canonical, *tier, forces_strategy)
                         : Demand{classify(analysis.canonical, forces_strategy)};
  return analysis;
}

// Clients of 0.1.0 state their recipe version and no tier. They never ask for a better kernel, so
// they get one for their fine Class.
std::optional<Tier> tier_of(const v1::GetKernelRequest& request) {
  if (request.recipe_version() != 0 && request.recipe_version() != kRecipeVersion) {
    fail(Code::kUnimplemented, "recipe_version: {} is unknown; this build has version {}",
         request.recipe_version(), kRecipeVersion);
  }
  if (request.tier().empty())
    return request.recipe_version() == 0 ? std::optional(Tier::kClass) : std::nullopt;
  const Tier tier = parse_tier(request.tier());
  if (tier == Tier::kBuiltIn)
    reject("tier: built-in kernels are in the library, not in the daemon");
  return tier;
}

v1::GetKernelResponse start_kernel_response(const Problem& problem) {
  v1::GetKernelResponse response;
  assign(response.mutable_result_shape(), problem.result_shape);
  if (problem.elements() == 0) response.set_strategy("none");
  return response;
}

v1::ExplainResponse start_explanation(const Problem& problem, const Target& target) {
  v1::ExplainResponse response;
  assign(response.mutable_result_shape(), problem.result_shape);
  response.set_arch(target.architecture.name);
  if (problem.elements() == 0) {
    response.set_strategy("none");
    response.add_plan("the tensor is empty, so nothing is launched");
  }
  return response;
}

void write_kernel(const KernelDesign& design, const internal::Compiled& compiled, bool with_cubin,
                  v1::Kernel& kernel) {
  kernel.set_key(design.key.text());
  kernel.set_arch(design.compilation.arch());
  *kernel.mutable_recipe() = to_wire(design.recipe);
  if (with_cubin) kernel.set_cubin(compiled.cubin());
}

void finish_kernel_response(const v1::GetKernelRequest& request, const Canonical& problem,
                            const KernelDesign& design, const internal::Compiled& compiled,
                            v1::GetKernelResponse& response) {
  write_kernel(design, compiled, !request.omit_cubin(), *response.mutable_kernel());
  *response.mutable_launch() = to_wire(bind_problem(design.recipe, problem));
  response.set_strategy(std::string(design.strategy->name()));
  response.set_tuned(design.is_tuned);
  if (request.include_source()) response.set_source(design.compilation.source());
}

v1::CompileResponse compile_response(const v1::CompileRequest& request,
                                     const internal::Compiled& compiled, const std::string& arch) {
  v1::CompileResponse response;
  response.set_cubin(compiled.cubin());
  for (int i = 0; i < request.name_expressions_size(); ++i)
    (*response.mutable_lowered_names())[request.name_expressions(i)] = compiled.lowered_names(i);
  response.set_log(compiled.log());
  response.set_arch(arch);
  return response;
}

}  // namespace permuted
