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

bool is_for_one_card(const Demand& demand, const Target& target) {
  return demand.exact && target.architecture.card != target.for_any_card().architecture.card;
}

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
Task<KernelProvider::Provided> KernelProvider::provide(const Demand& demand, const Target& target) {
  const Target general = target.for_any_card();
  Provided provided;
  if (is_for_one_card(demand, target)) provided = co_await find_cached(demand, target);
  while (!provided.found.compiled) {
    const Compiler::Library* library = co_await compiler_.library_for(target.architecture.name);
    const std::string identity = library->identity();
    provided.design = co_await recall_or_design(demand, demand.exact ? target : general, identity);
    provided.found = co_await cache_.get(provided.design->key, provided.design->compilation);
  }
  co_return provided;
}

Task<KernelProvider::Provided> KernelProvider::look_up(const Demand& demand, const Target& target) {
  Provided provided = co_await find_cached(demand, target);
  if (!provided.found.compiled) fail(Code::kNotFound, "only_if_cached: the kernel is in no cache");
  co_return provided;
}

// The card's own kernel, or else one that was warmed for its architecture.
Task<KernelProvider::Provided> KernelProvider::find_cached(const Demand& demand,
                                                           const Target& target) {
  const Compiler::Library* library = co_await compiler_.library_for(target.architecture.name);
  const std::string identity = library->identity();
  std::vector<Target> targets{target.for_any_card()};
  if (is_for_one_card(demand, target)) targets.insert(targets.begin(), target);
  Provided provided;
  for (const Target& each : targets) {
    provided.design = co_await recall_or_design(demand, each, identity);
    provided.found = co_await cache_.lookup(provided.design->key);
    if (provided.found.compiled) break;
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

Task<KernelProvider::Design> KernelProvider::recall_or_design(const Demand& demand,
                                                              const Target& target,
                                                              const std::string& nvrtc_identity) {
  const std::string memo_key = fmt::format("{} {}", demand.text(), target.text());
  const std::shared_ptr<const Remembered> known = designs_.find(memo_key);
  const bool is_usable = known && known->design->nvrtc_identity == nvrtc_identity;
  if (is_usable && Clock::now() <= known->expires) co_return known->design;

  Task<Design> designing = design_afresh(memo_key, demand, target, nvrtc_identity);
  if (!is_usable) co_return co_await std::move(designing);
  // Other requests use the old design until the new one is there.
  remember(memo_key, target, known->design);
  const std::optional<Design> renewed = co_await within(kRenewalPatience, std::move(designing));
  co_return renewed.value_or(known->design);
}

Task<KernelProvider::Design> KernelProvider::design_afresh(std::string memo_key, Demand demand,
                                                           Target target,
                                                           std::string nvrtc_identity) {
  const int epoch = tuning_epoch_;
  const ChosenPlan chosen = co_await choose(demand, target);
  const auto make = [&] {
    return std::make_shared<const KernelDesign>(
        design_kernel(chosen, target.architecture, nvrtc_identity));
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
                            design->recipe.slots.capacity() * sizeof(Slot);
  designs_.insert(memo_key, std::make_shared<const Remembered>(Remembered{design, expires}),
                  static_cast<Int>(bytes));
}

Task<ChosenPlan> KernelProvider::choose(const Demand& demand, const Target& target) {
  const std::optional<Winner> winner = co_await tuning_.find(demand, target);
  const auto plan = [&] { return choose_tuned_plan(demand, target, winner); };
  co_return co_await offload(threads_, plan);
}

Task<bool> KernelProvider::store_winner(const Plan& plan, const Target& target, double share,
                                        bool is_for_class_tier) {
  const bool is_saved = co_await tuning_.store(plan.recipe.problem_class, target, plan.choice,
                                               share, is_for_class_tier);
  ++tuning_epoch_;
  designs_.clear();
  co_return is_saved;
}

}  // namespace permuted
