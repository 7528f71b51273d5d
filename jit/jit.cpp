#include "jit/jit.hpp"

#include "core/base/error.hpp"
#include "jit/explanation.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/quantize_requests.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

template <class Request>
Target target_of(const Request& request) {
  return {with_card(parse_architecture(request.arch()), from_wire(request.card())),
          request.gpu_model(), parse_strategy(request.strategy())};
}

}  // namespace

Jit::Jit(Settings settings)
    : settings_(std::move(settings)),
      directory_fault_(prepare_cache_directory(settings_.cache_directory)),
      kernels_(directory_fault_.empty() ? settings_.cache_directory : "", EntryKind::kKernel,
               settings_.max_cache_bytes, settings_.warn),
      tuning_(directory_fault_.empty() ? settings_.cache_directory : "", EntryKind::kTuning, 0),
      nvrtc_(settings_.nvrtc, true) {
  if (!directory_fault_.empty() && settings_.warn)
    settings_.warn("going on without a disk cache: " + directory_fault_);
}

std::string Jit::disk_fault() const {
  return directory_fault_.empty() ? kernels_.fault() : directory_fault_;
}

Jit::Kernel Jit::get(const ChosenPlan& chosen, const Architecture& architecture, bool may_compile) {
  Kernel kernel{.design =
                    design_kernel(chosen, architecture, library_for(architecture).identity())};
  kernel.was_cached =
      read_or_compile(kernel.design.key, kernel.design.compilation, may_compile, kernel.compiled);
  return kernel;
}

bool Jit::read_or_compile(const Key& key, const internal::Compilation& compilation,
                          bool may_compile, internal::Compiled& compiled) {
  const std::optional<std::string> stored = kernels_.read(key);
  if (stored && compiled.ParseFromString(*stored)) return true;
  if (!may_compile) fail(Code::kNotFound, "only_if_cached: the kernel is in no cache");
  compiled = nvrtc_.for_architecture(compilation.arch()).compile(compilation);
  kernels_.write(key, compiled.SerializeAsString());
  kernels_.trim();
  return false;
}

void Jit::keep_on_disk(const Key& key, const internal::Compiled& compiled) {
  if (!kernels_.keep(key, compiled.SerializeAsString()))
    fail(Code::kFailedPrecondition, "a kernel is not on the disk: {}", disk_fault());
}

v1::GetKernelResponse Jit::get_kernel(const v1::GetKernelRequest& request) {
  Target target = target_of(request);
  Analysis analysis =
      analyse(lower(from_wire(request.problem())), tier_of(request), target.strategy != nullptr);
  v1::GetKernelResponse response = start_kernel_response(analysis.problem);
  if (analysis.problem.elements() == 0) return response;
  analysis.demand.takes_tuning = !request.untuned();
  target.architecture.name = name_to_compile_for(
      target.architecture, library_for(target.architecture), !target.gpu_model.empty());
  const Kernel kernel =
      get(choose_or_reuse(analysis.demand, target), target.architecture, !request.only_if_cached());
  if (request.store()) keep_on_disk(kernel.design.key, kernel.compiled);
  finish_kernel_response(request, analysis.canonical, kernel.design, kernel.compiled, response);
  response.set_cache(kernel.was_cached ? "disk" : "miss");
  return response;
}

v1::GetQuantizeKernelResponse Jit::get_quantize_kernel(
    const v1::GetQuantizeKernelRequest& request) {
  const Architecture architecture = parse_architecture(request.arch());
  const QuantizeAnalysis analysis = analyse(request);
  v1::GetQuantizeKernelResponse response = start_quantize_response(analysis);
  if (response.passes().empty()) return response;
  const internal::CompilerLibrary& library = library_for(architecture);
  const internal::Compilation compilation =
      compilation_of(analysis.variant, name_to_compile_for(architecture, library, true));
  const Key key = kernel_key(compilation, library.identity());
  internal::Compiled compiled;
  response.set_cache(read_or_compile(key, compilation, true, compiled) ? "disk" : "miss");
  if (request.store()) keep_on_disk(key, compiled);
  finish_quantize_response(request, compilation, key.text(), compiled, response);
  return response;
}

v1::ExplainResponse Jit::explain(const v1::ExplainRequest& request) {
  const Target target = target_of(request);
  const Analysis analysis =
      analyse(lower(from_wire(request.problem())), Tier::kExact, target.strategy != nullptr);
  v1::ExplainResponse response = start_explanation(analysis.problem, target);
  if (analysis.problem.elements() > 0)
    write_explanation(analysis.canonical, choose(analysis.demand, target), target, response);
  return response;
}

v1::CompileResponse Jit::compile(const v1::CompileRequest& request) {
  const Nvrtc& nvrtc = nvrtc_.for_architecture(request.arch());
  const internal::CompilerLibrary& library = nvrtc.library();
  const std::string arch = name_to_compile_for(parse_architecture(request.arch()), library, false);
  const internal::Compiled compiled = nvrtc.compile(users_compilation(request, arch, library));
  v1::CompileResponse response = compile_response(request, compiled, arch);
  // A process loads each key only once.
  response.set_key(Key(hash_fields(std::array<std::string_view, 1>{compiled.cubin()})).text());
  response.set_cache("miss");
  return response;
}

// An exact kernel is compiled for the card, unless one was warmed for its architecture.
ChosenPlan Jit::choose_or_reuse(const Demand& demand, const Target& target) {
  ChosenPlan general = choose(demand, target.for_any_card());
  if (!demand.exact || target.architecture.card == target.for_any_card().architecture.card)
    return general;
  const auto is_cached = [&](const ChosenPlan& chosen) {
    return kernels_
        .read(
            design_kernel(chosen, target.architecture, library_for(target.architecture).identity())
                .key)
        .has_value();
  };
  ChosenPlan own = choose(demand, target);
  return !is_cached(own) && is_cached(general) ? std::move(general) : std::move(own);
}

ChosenPlan Jit::choose(const Demand& demand, const Target& target) {
  std::optional<Winner> winner;
  for (const TuningLookup& lookup : tuning_lookups(demand, target)) {
    const std::optional<std::string> payload = tuning_.read(lookup.key);
    internal::TuningRecord record;
    if (payload && record.ParseFromString(*payload)) winner = lookup.winner_in(record);
    if (winner) break;
  }
  return choose_tuned_plan(demand, target, winner);
}

}  // namespace permuted
