// Times many Plans for each case, to fit the cost model to. See docs/performance.md.
//
//   calibrate measure PLANS_PER_CASE CASES.jsonl.. > timings.jsonl
#include <fmt/format.h>

#include <map>
#include <random>

#include "client/wire.hpp"
#include "core/parallel.hpp"
#include "server/cache/key.hpp"
#include "server/cli/cases.hpp"
#include "server/cli/output.hpp"
#include "server/codegen/render.hpp"
#include "server/compile/nvrtc.hpp"
#include "server/execute/testbed.hpp"
#include "server/plan/planner.hpp"
#include "server/plan/cost.hpp"
#include <future>
#include <thread>

namespace permuted {
namespace {

constexpr int kBursts = 1;

std::vector<Plan> sample_plans(const ProblemClass& facts, const Architecture& architecture, std::size_t count, std::mt19937& random) {
  std::vector<Plan> pool;
  for (const Strategy strategy : kStrategies) std::ranges::move(best_plans(facts, architecture, strategy, 3 * count), std::back_inserter(pool));
  std::ranges::stable_sort(pool, {}, &Plan::cost);
  std::vector<Plan> plans;
  for (std::size_t i = 0; i < pool.size() && plans.size() < count; ++i) {
    if (i >= 3 && random() % 3 != 0 && pool.size() - i > count) continue;
    plans.push_back(pool[i]);
    if (i == 0) {
      plans.push_back(reordered(pool[i], Order::kSource, 1));
      plans.push_back(reordered(pool[i], Order::kBalanced, 1));
      plans.push_back(reordered(pool[i], Order::kDestination, 4));
      plans.push_back(reordered(pool[i], Order::kDestination, 16));
      for (const Int threads : {pool[i].choice.threads / 2, pool[i].choice.threads * 2}) {
        Choice choice = pool[i].choice;
        choice.threads = threads;
        if (choice.strategy != Strategy::kGeneric) plans.push_back(elaborate(facts, choice));
      }
    }
  }
  for (const Strategy strategy : {Strategy::kDirect, Strategy::kGeneric}) {
    if (strategy == Strategy::kGeneric && facts.element_bytes < 16 && facts.size == SizeClass::kLarge) continue;
    std::ranges::move(best_plans(facts, architecture, strategy, 3), std::back_inserter(plans));
  }
  return plans;
}

void measure(std::size_t count, const std::vector<std::string>& paths) {
  use_device(0);
  const Architecture architecture = parse_architecture(describe_device(0).arch);
  const Nvrtc nvrtc;
  const std::vector<Case> cases = read_cases(paths);
  std::vector<std::vector<Plan>> plans(cases.size());
  parallel_for(std::ssize(cases), usable_cores(), [&](Int i) {
    std::mt19937 random(i);
    plans[i] = sample_plans(classify(canonicalize(lower(cases[i].permutation))), architecture, count, random);
  });
  std::map<std::string, std::promise<std::string>> promises;
  std::map<std::string, std::shared_future<std::string>> cubins;
  std::vector<std::string> sources;
  for (const auto& list : plans) {
    for (const Plan& plan : list) {
      const std::string source = render_source(plan);
      if (cubins.contains(source)) continue;
      cubins[source] = promises[source].get_future();
      sources.push_back(source);
    }
  }
  fmt::print(stderr, "{} kernels\n", sources.size());
  const std::jthread compiling([&] {
    parallel_for(std::ssize(sources), usable_cores() - 1, [&](Int i) { promises.at(sources[i]).set_value(nvrtc.compile(sources[i], architecture.name)); });
  });
  Testbed testbed;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Problem problem = lower(cases[i].permutation);
    testbed.load(problem);
    const double copy_seconds = testbed.time_copy();
    for (const Plan& plan : plans[i]) {
      const std::string source = render_source(plan);
      v1::Kernel kernel;
      kernel.set_key(kernel_key(source, architecture.name, "").text());
      kernel.set_cubin(cubins.at(source).get());
      *kernel.mutable_recipe() = to_wire(plan.recipe);
      const double seconds = testbed.time(make_launcher(LoadedKernel(kernel, 0), canonicalize(problem)), kBursts);
      fmt::print("{}\n", to_line({{"suite", cases[i].suite}, {"name", cases[i].name}, {"choice", to_string(plan.choice)}, {"share", copy_seconds / seconds},
          {"step", plan.choice.destination.window.step}, {"tile", plan.rows.tile_bytes}, {"rows", {plan.rows.source_row_bytes, plan.rows.destination_row_bytes}}, {"ways", plan.gather.conflict_ways}, {"along", plan.gather.threads_along}, {"smem", plan.recipe.shared_bytes}}));
    }
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) {
  permuted::measure(std::stoul(argv[2]), {argv + 3, argv + argc});
}
