#include "server/rpc/kernel_provider.hpp"

#include "client/wire.hpp"
#include "core/error.hpp"
#include "server/codegen/render.hpp"
#include "server/compile/compilation.hpp"
#include "server/plan/candidates.hpp"
#include "server/plan/cost.hpp"

namespace permuted {
namespace {

using Clock = std::chrono::steady_clock;

// A few thousand Classes.
constexpr Int kBlueprintBytes = 12 * kMiB;
// A client keeps its kernel for good, so newer tuning is worth a short wait. But a hit must not
// queue behind misses or a slow remote cache.
constexpr std::chrono::milliseconds kRenewalPatience{20};

Int size_of(const KernelProvider::Blueprint& blueprint) {
  return static_cast<Int>(sizeof blueprint + blueprint.compilation.source().capacity() +
                          blueprint.recipe.slots.capacity() * sizeof(Slot));
}

Task<KernelProvider::Chosen> as_chosen(const Plan& plan) {
  KernelProvider::Chosen chosen{plan, false};
  co_return chosen;
}

// A stored winner is used only if it is one of the choices that this version would list.
KernelProvider::Chosen pick(const ProblemClass& facts, const Target& target,
                            const std::optional<Choice>& winner) {
  if (winner && target.strategy.value_or(winner->strategy) == winner->strategy &&
      is_listed(facts, target.architecture, *winner)) {
    Plan plan = elaborate(facts, target.architecture, *winner);
    plan.cost = CostModel(facts, target.architecture).cost(plan);
    if (plan.blocks_per_sm > 0) return {plan, true};
  }
  return {choose_plan(facts, target.architecture, target.strategy), false};
}

}  // namespace

KernelProvider::KernelProvider(asio::thread_pool& threads, Compiler& compiler, KernelCache& cache,
                               TuningStore& tuning, std::chrono::milliseconds tuning_refresh)
    : threads_(threads),
      compiler_(compiler),
      cache_(cache),
      tuning_(tuning),
      tuning_refresh_(tuning_refresh),
      blueprints_(kBlueprintBytes) {}

Task<KernelProvider::Provided> KernelProvider::provide(const ProblemClass& facts,
                                                       const Target& target) {
  const std::string memo_key =
      fmt::format("{} {} {} {}", to_string(facts), target.architecture.name,
                  target.strategy ? to_string(*target.strategy) : "auto", target.gpu_model);
  std::shared_ptr<const Blueprint> known = blueprints_.find(memo_key);
  if (known && Clock::now() > known->expires) {
    // Meanwhile others use the old one.
    auto extended = std::make_shared<Blueprint>(*known);
    extended->expires = Clock::now() + tuning_refresh_;
    blueprints_.insert(memo_key, std::move(extended), size_of(*known));
    Task<std::shared_ptr<const Blueprint>> renewing =
        renew(memo_key, facts, target, known->nvrtc_identity);
    const auto renewed = co_await within(kRenewalPatience, std::move(renewing));
    if (renewed) known = *renewed;
  }
  const Draw draw = [&] { return choose(facts, target); };
  co_return co_await obtain(std::move(known), memo_key, target, draw);
}

Task<std::shared_ptr<const KernelProvider::Blueprint>> KernelProvider::renew(
    std::string memo_key, ProblemClass facts, Target target, std::string nvrtc_identity) {
  const Draw draw = [&] { return choose(facts, target); };
  Task<std::shared_ptr<const Blueprint>> making =
      make_blueprint(memo_key, target, draw, std::move(nvrtc_identity));
  co_return co_await std::move(making);
}

Task<KernelProvider::Provided> KernelProvider::provide(const Plan& plan, const Target& target) {
  const std::string no_memo;
  const Draw draw = [&] { return as_chosen(plan); };
  co_return co_await obtain(nullptr, no_memo, target, draw);
}

Task<KernelProvider::Provided> KernelProvider::obtain(std::shared_ptr<const Blueprint> known,
                                                      const std::string& memo_key,
                                                      const Target& target, const Draw& draw) {
  Provided provided{std::move(known), {}};
  // It goes round again only if NVRTC was replaced meanwhile.
  while (!provided.found.compiled) {
    const Compiler::Library* library = co_await compiler_.library();
    if (!provided.blueprint || provided.blueprint->nvrtc_identity != library->identity()) {
      Task<std::shared_ptr<const Blueprint>> making =
          make_blueprint(memo_key, target, draw, library->identity());
      provided.blueprint = co_await std::move(making);
    }
    const Blueprint& blueprint = *provided.blueprint;
    provided.found = co_await cache_.get(blueprint.key, blueprint.compilation);
  }
  co_return provided;
}

Task<std::shared_ptr<const KernelProvider::Blueprint>> KernelProvider::make_blueprint(
    const std::string& memo_key, const Target& target, const Draw& draw,
    std::string nvrtc_identity) {
  const int epoch = tuning_epoch_;
  const Clock::time_point expires =
      target.gpu_model.empty() ? Clock::time_point::max() : Clock::now() + tuning_refresh_;
  const Chosen chosen = co_await draw();
  const auto make = [&] {
    const Plan& plan = chosen.plan;
    internal::Compilation compilation =
        generated_compilation(render_source(plan), target.architecture.name);
    compilation.set_label(plan.recipe.entry);
    return std::make_shared<const Blueprint>(
        Blueprint{plan.recipe, compilation, plan.choice.strategy, chosen.is_tuned, nvrtc_identity,
                  kernel_key(compilation, nvrtc_identity), expires});
  };
  std::shared_ptr<const Blueprint> blueprint = co_await offload(threads_, make);
  if (!memo_key.empty() && epoch == tuning_epoch_)
    blueprints_.insert(memo_key, blueprint, size_of(*blueprint));
  co_return blueprint;
}

Task<KernelProvider::Chosen> KernelProvider::choose(const ProblemClass& facts,
                                                    const Target& target) {
  std::optional<Choice> winner;
  if (!target.gpu_model.empty()) winner = co_await tuning_.find(facts, target.gpu_model);
  const auto plan = [&] { return pick(facts, target, winner); };
  co_return co_await offload(threads_, plan);
}

Task<bool> KernelProvider::store_winner(const Plan& plan, const std::string& gpu_model,
                                        double share) {
  const bool is_saved =
      co_await tuning_.store(plan.recipe.problem_class, gpu_model, plan.choice, share);
  ++tuning_epoch_;
  blueprints_.clear();
  co_return is_saved;
}

void write_kernel(const KernelProvider::Provided& provided, bool with_cubin, v1::Kernel& kernel) {
  kernel.set_key(provided.blueprint->key.text());
  kernel.set_arch(provided.blueprint->compilation.arch());
  *kernel.mutable_recipe() = to_wire(provided.blueprint->recipe);
  if (with_cubin) kernel.set_cubin(provided.found.compiled->cubin());
}

}  // namespace permuted
