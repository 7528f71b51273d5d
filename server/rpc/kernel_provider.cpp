#include "server/rpc/kernel_provider.hpp"

#include "client/wire.hpp"
#include "core/error.hpp"
#include "server/codegen/render.hpp"
#include "server/compile/compilation.hpp"
#include "server/plan/candidates.hpp"
#include "server/plan/cost.hpp"

namespace permuted {
namespace {

// A few thousand Classes.
constexpr Int kBlueprintBytes = 12 * kMiB;

Int size_of(const KernelProvider::Blueprint& blueprint) {
  return static_cast<Int>(sizeof blueprint + blueprint.compilation.source().capacity() +
                          blueprint.recipe.slots.capacity() * sizeof(Slot));
}

}  // namespace

KernelProvider::KernelProvider(asio::thread_pool& threads, Compiler& compiler, KernelCache& cache,
                               const std::filesystem::path& tuning_directory)
    : threads_(threads),
      compiler_(compiler),
      cache_(cache),
      tuning_(tuning_directory),
      blueprints_(kBlueprintBytes) {}

Task<KernelProvider::Provided> KernelProvider::provide(const ProblemClass& facts,
                                                       const Target& target) {
  const std::string memo_key =
      fmt::format("{} {} {} {}", to_string(facts), target.architecture.name,
                  target.strategy ? to_string(*target.strategy) : "auto", target.gpu_model);
  const Draw draw = [&] { return choose(facts, target); };
  co_return co_await obtain(memo_key, target, draw);
}

Task<KernelProvider::Provided> KernelProvider::provide(const Plan& plan, const Target& target) {
  const std::string no_memo;
  const Draw draw = [&] { return Chosen{plan, false}; };
  co_return co_await obtain(no_memo, target, draw);
}

Task<KernelProvider::Provided> KernelProvider::obtain(const std::string& memo_key,
                                                      const Target& target, const Draw& draw) {
  Provided provided{blueprints_.find(memo_key), {}};
  // It goes round again only if NVRTC was replaced meanwhile.
  while (!provided.found.compiled) {
    const Compiler::Library* library = co_await compiler_.library();
    if (!provided.blueprint || provided.blueprint->nvrtc_identity != library->identity) {
      const auto make = [&, identity = library->identity] {
        const auto [plan, is_tuned] = draw();
        const internal::Compilation compilation =
            generated_compilation(render_source(plan), target.architecture.name);
        return std::make_shared<const Blueprint>(Blueprint{plan.recipe, compilation,
                                                           plan.choice.strategy, is_tuned, identity,
                                                           kernel_key(compilation, identity)});
      };
      const int epoch = tuning_epoch_;
      provided.blueprint = co_await offload(threads_, make);
      if (!memo_key.empty() && epoch == tuning_epoch_)
        blueprints_.insert(memo_key, provided.blueprint, size_of(*provided.blueprint));
    }
    const Blueprint& blueprint = *provided.blueprint;
    provided.found = co_await cache_.get(blueprint.key, blueprint.compilation);
  }
  co_return provided;
}

KernelProvider::Chosen KernelProvider::choose(const ProblemClass& facts, const Target& target) {
  const std::optional<Choice> winner =
      target.gpu_model.empty() ? std::nullopt : tuning_.find(facts, target.gpu_model);
  if (winner && target.strategy.value_or(winner->strategy) == winner->strategy &&
      is_listed(facts, target.architecture, *winner)) {
    Plan plan = elaborate(facts, target.architecture, *winner);
    plan.cost = CostModel(facts, target.architecture).cost(plan);
    if (plan.blocks_per_sm > 0) return {plan, true};
  }
  return {choose_plan(facts, target.architecture, target.strategy), false};
}

Task<bool> KernelProvider::store_winner(const Plan& plan, const std::string& gpu_model,
                                        double share) {
  const auto store = [&] {
    return tuning_.store(plan.recipe.problem_class, gpu_model, plan.choice, share);
  };
  const bool is_saved = co_await offload(threads_, store);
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
