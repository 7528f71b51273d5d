#include "server/kernels/kernel_provider.hpp"

#include <fmt/core.h>

#include "core/base/error.hpp"

namespace permuted {
namespace {

using Clock = std::chrono::steady_clock;

// Room for a few thousand Classes.
constexpr Int kRememberedBytes = 12 * kMiB;
// How long a request waits for an expired design to be renewed. A client never replaces its
// kernel, so newer tuning is worth a short wait. But a hit must not queue behind misses or a slow
// remote cache.
constexpr std::chrono::milliseconds kRenewalPatience{20};

}  // namespace

KernelProvider::KernelProvider(asio::thread_pool& threads, Compiler& compiler, KernelCache& cache,
                               TuningStore& tuning, std::chrono::milliseconds tuning_refresh)
    : threads_(threads),
      compiler_(compiler),
      cache_(cache),
      tuning_(tuning),
      tuning_refresh_(tuning_refresh),
      designs_(kRememberedBytes) {}

// Both overloads repeat their loop only if NVRTC was replaced meanwhile.
Task<KernelProvider::Provided> KernelProvider::provide(const KernelSpec& spec, const Target& target,
                                                       bool may_compile) {
  const std::vector<Target> targets = serving_targets(spec, target);
  Provided provided;
  while (!provided.found.compiled) {
    const Compiler::Library* library = co_await compiler_.library_for(target.architecture.name);
    const std::string identity = library->identity();
    // A compile starts with a lookup of its own.
    for (const Target& each :
         std::span(targets).first(may_compile && targets.size() == 1 ? 0 : targets.size())) {
      provided.design = co_await recall_or_design(spec, each, identity);
      provided.found = co_await cache_.lookup(provided.design->key);
      if (provided.found.compiled) co_return provided;
    }
    if (!may_compile) fail(Code::kNotFound, "only_if_cached: the kernel is in no cache");
    provided.design = co_await recall_or_design(spec, targets.front(), identity);
    provided.found = co_await cache_.get(provided.design->key, provided.design->compilation);
  }
  co_return provided;
}

Task<KernelProvider::Provided> KernelProvider::provide(const Plan& plan, const Target& target) {
  Provided provided;
  while (!provided.found.compiled) {
    const Compiler::Library* library = co_await compiler_.library_for(target.architecture.name);
    const auto design = [&, identity = library->identity()] {
      return std::make_shared<const KernelDesign>(
          design_kernel({plan}, target.architecture, identity));
    };
    provided.design = co_await offload(threads_, design);
    provided.found = co_await cache_.get(provided.design->key, provided.design->compilation);
  }
  co_return provided;
}

Task<KernelProvider::Design> KernelProvider::recall_or_design(const KernelSpec& spec,
                                                              const Target& target,
                                                              const std::string& nvrtc_identity) {
  const std::string memo_key = fmt::format("{} {}", spec.text(), target.text());
  const std::shared_ptr<const Remembered> known = designs_.find(memo_key);
  const bool is_usable = known && known->design->nvrtc_identity == nvrtc_identity;
  if (is_usable && Clock::now() <= known->expires) co_return known->design;

  Task<Design> designing = design_afresh(memo_key, spec, target, nvrtc_identity);
  if (!is_usable) co_return co_await std::move(designing);
  // Other requests use the old design until the new one is there.
  remember(memo_key, target, known->design);
  const std::optional<Design> renewed = co_await within(kRenewalPatience, std::move(designing));
  co_return renewed.value_or(known->design);
}

Task<KernelProvider::Design> KernelProvider::design_afresh(std::string memo_key, KernelSpec spec,
                                                           Target target,
                                                           std::string nvrtc_identity) {
  const int epoch = tuning_epoch_;
  const std::optional<Winner> winner = co_await tuning_.find(spec, target);
  const auto make = [&] {
    return std::make_shared<const KernelDesign>(
        design_kernel(spec, target, winner, nvrtc_identity));
  };
  Design design = co_await offload(threads_, make);
  if (epoch == tuning_epoch_) remember(memo_key, target, design);
  co_return design;
}

void KernelProvider::remember(const std::string& memo_key, const Target& target,
                              const Design& design) {
  const Clock::time_point expires =
      target.gpu_model.empty() ? Clock::time_point::max() : Clock::now() + tuning_refresh_;
  const std::size_t bytes = sizeof(KernelDesign) + memo_key.size() +
                            design->compilation.source().capacity() +
                            design->config.dims.capacity() * sizeof(Dim);
  designs_.insert(memo_key, std::make_shared<const Remembered>(Remembered{design, expires}),
                  static_cast<Int>(bytes));
}

Task<ChosenPlan> KernelProvider::choose(const KernelSpec& spec, const Target& target) {
  const std::optional<Winner> winner = co_await tuning_.find(spec, target);
  const auto plan = [&] { return choose_tuned_plan(spec, target, winner); };
  co_return co_await offload(threads_, plan);
}

Task<bool> KernelProvider::store_winner(const Plan& plan, const Target& target, double share,
                                        bool is_for_class_tier) {
  const bool is_saved = co_await tuning_.store(plan.config.problem_class, target, plan.choice,
                                               share, is_for_class_tier);
  ++tuning_epoch_;
  designs_.clear();
  co_return is_saved;
}

}  // namespace permuted
