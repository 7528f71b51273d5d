#include "jit/jit.hpp"

#include <thread>

#include "core/base/error.hpp"
#include "jit/explanation.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "proto/wire/card.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

// Many times what a compile takes. Whoever holds a claim for longer may have been stopped.
constexpr auto kClaimPatience = 10s;

template <class Message>
Target target_of(const Message& request) {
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

Jit::Kernel Jit::get(const KernelSpec& spec, const Target& target, bool may_compile) {
  const std::string& identity = library_for(target.architecture).identity();
  const std::optional<Winner> winner = winner_for(spec, target);
  std::optional<Kernel> best;
  for (const Target& each : serving_targets(spec, target)) {
    Kernel kernel{.design = design_kernel(spec, each, winner, identity)};
    if (read(kernel)) return kernel;
    if (!best) best = std::move(kernel);
  }
  if (!may_compile) fail(Code::kNotFound, "only_if_cached: the kernel is in no cache");
  compile_once(best.value());
  return *std::move(best);
}

Jit::Kernel Jit::get(const Plan& plan, const Architecture& architecture) {
  Kernel kernel{.design =
                    design_kernel({plan}, architecture, library_for(architecture).identity())};
  if (!read(kernel)) compile_once(kernel);
  return kernel;
}

bool Jit::read(Kernel& kernel) {
  const std::optional<std::string> stored = kernels_.read(kernel.design.key);
  return kernel.was_cached = stored && kernel.compiled.ParseFromString(*stored);
}

void Jit::compile_once(Kernel& kernel) {
  const KernelDesign& design = kernel.design;
  const auto deadline = std::chrono::steady_clock::now() + kClaimPatience;
  std::optional<Descriptor> claim;
  while (!(claim = kernels_.try_claim(design.key)) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(5ms);
  // Whoever had the claim before may have made the entry.
  if (read(kernel)) return;
  kernel.compiled = nvrtc_.for_architecture(design.compilation.arch()).compile(design.compilation);
  kernels_.write(design.key, kernel.compiled.SerializeAsString());
  kernels_.trim();
}

void Jit::keep_on_disk(const Key& key, const internal::Compiled& compiled) {
  if (!kernels_.keep(key, compiled.SerializeAsString()))
    fail(Code::kFailedPrecondition, "a kernel is not on the disk: {}", disk_fault());
}

v1::GetKernelResponse Jit::get_kernel(const v1::GetKernelRequest& request) {
  Target target = target_of(request);
  const auto [work, form, spec] = analyse(request);
  v1::GetKernelResponse response = start_kernel_response(work);
  if (work.is_empty()) return response;
  target.architecture.name = name_to_compile_for(
      target.architecture, library_for(target.architecture), !target.gpu_model.empty());
  const Kernel kernel = get(spec, target, !request.only_if_cached());
  if (request.store()) keep_on_disk(kernel.design.key, kernel.compiled);
  finish_kernel_response(request, form, kernel.design, kernel.compiled, response);
  response.set_cache(kernel.was_cached ? "disk" : "miss");
  return response;
}

v1::ExplainResponse Jit::explain(const v1::ExplainRequest& request) {
  const Target target = target_of(request);
  const auto [work, form, spec] = analyse(request);
  v1::ExplainResponse response = start_explanation(work, target);
  if (work.is_empty()) return response;
  write_explanation(std::get<Canonical>(form),
                    choose_tuned_plan(spec, target, winner_for(spec, target)), target, response);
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

std::optional<Winner> Jit::winner_for(const KernelSpec& spec, const Target& target) {
  std::optional<Winner> winner;
  for (const TuningLookup& lookup : tuning_lookups(spec, target)) {
    const std::optional<std::string> payload = tuning_.read(lookup.key);
    internal::TuningRecord record;
    if (payload && record.ParseFromString(*payload)) winner = lookup.winner_in(record);
    if (winner) break;
  }
  return winner;
}

}  // namespace permuted
