#include "jit/requests.hpp"

#include "core/base/error.hpp"
#include "jit/standalone.hpp"
#include "proto/wire/kernel_config.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/lists.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {

Analysis analyse(Work work, Tier tier, bool forces_strategy) {
  Analysis analysis{.work = std::move(work)};
  if (analysis.work.is_empty()) return analysis;
  analysis.form = form_of(analysis.work);
  analysis.spec = spec_for(analysis.form, tier, forces_strategy);
  return analysis;
}

Analysis analyse(const v1::GetKernelRequest& request) {
  if (request.recipe_version() > kConfigVersion) {
    fail(Code::kUnimplemented, "recipe_version: {} is unknown; this build has version {}",
         request.recipe_version(), kConfigVersion);
  }
  const Tier tier = request.tier().empty() ? Tier::kClass : parse_tier(request.tier());
  if (tier == Tier::kBuiltIn)
    reject("tier: built-in kernels are in the library, not in the daemon");
  Analysis analysis =
      analyse(Work(request_in(request)), tier, parse_strategy(request.strategy()) != nullptr);
  if (request.untuned()) analysis.spec.takes_tuning = false;
  return analysis;
}

Analysis analyse(const v1::ExplainRequest& request) {
  return analyse(Work(request_in(request)), Tier::kExact,
                 parse_strategy(request.strategy()) != nullptr);
}

v1::GetKernelResponse start_kernel_response(const Work& work) {
  v1::GetKernelResponse response;
  if (const Problem* problem = work.problem())
    assign(response.mutable_result_shape(), problem->result_shape);
  if (work.is_empty()) response.set_strategy("none");
  return response;
}

v1::ExplainResponse start_explanation(const Work& work, const Target& target) {
  v1::ExplainResponse response;
  assign(response.mutable_result_shape(), work.problem()->result_shape);
  response.set_arch(target.architecture.name);
  if (work.is_empty()) {
    response.set_strategy("none");
    response.add_plan("the tensor is empty, so nothing is launched");
  }
  return response;
}

void write_kernel(const KernelDesign& design, const internal::Compiled& compiled, bool with_cubin,
                  v1::Kernel& kernel) {
  kernel.set_key(design.key.text());
  kernel.set_arch(design.compilation.arch());
  *kernel.mutable_recipe() = to_wire(design.config);
  if (with_cubin) kernel.set_cubin(compiled.cubin());
}

void finish_kernel_response(const v1::GetKernelRequest& request, const Form& form,
                            const KernelDesign& design, const internal::Compiled& compiled,
                            v1::GetKernelResponse& response) {
  write_kernel(design, compiled, !request.omit_cubin(), *response.mutable_kernel());
  if (const auto* problem = std::get_if<Canonical>(&form)) {
    *response.mutable_launch() =
        to_wire(bind_launch(design.config, *problem),
                request.has_evaluation() ? from_wire(request.evaluation()) : Evaluation());
  }
  response.set_strategy(std::string(design.strategy));
  response.set_tuned(design.is_tuned);
  if (request.include_source()) response.set_source(standalone_source(request_in(request), design));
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
