// Gathers what the cost model is fitted to. See docs/performance.md.
//
//   calibrate measure PLANS CASES.jsonl.. > timings.jsonl        on a GPU: about PLANS plans a case
//   calibrate measure-tma PLANS CASES.jsonl.. > timings.jsonl    the same for TMA plans
//   calibrate terms timings.jsonl CASES.jsonl.. > terms.jsonl    adds the model's terms
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <random>
#include <set>

#include "client/wire.hpp"
#include "core/parallel.hpp"
#include "server/cache/disk_store.hpp"
#include "server/cli/cases.hpp"
#include "server/cli/output.hpp"
#include "server/codegen/render.hpp"
#include "server/compile/compilation.hpp"
#include "server/compile/nvrtc.hpp"
#include "server/execute/testbed.hpp"
#include "server/plan/candidates.hpp"
#include "server/plan/cost.hpp"
#include "server/plan/planner.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

// The weights are fitted on an H100.
const Architecture kArchitecture = parse_architecture("sm_90");

ProblemClass class_of(const Case& entry) {
  return classify(canonicalize(lower(entry.permutation)));
}

Json to_json(const TileSide& side) {
  return {to_array(side.whole), to_array(side.window.axes), side.window.size, side.window.step};
}

TileSide side_from(const Json& side) {
  const auto axes = [](const std::vector<int>& list) {
    return PerAxis<int>(list.begin(), list.end());
  };
  return {axes(side[0]), {axes(side[1]), side[2], side[3]}};
}

Json to_json(const Choice& choice) {
  return {to_string(choice.strategy),
          choice.threads,
          to_json(choice.source),
          to_json(choice.destination),
          choice.shares_window,
          choice.boundary_bytes,
          choice.order,
          choice.group,
          choice.prefetches,
          to_array(choice.box),
          choice.tiles_per_block};
}

Choice choice_from(const Json& choice) {
  const std::vector<Int> box = choice[9];
  return {parse_strategy(choice[0].get<std::string>()).value(),
          choice[1],
          side_from(choice[2]),
          side_from(choice[3]),
          choice[4],
          choice[5],
          choice[6],
          choice[7],
          choice[8],
          {box.begin(), box.end()},
          choice[10]};
}

// What Tune would try, and then others at random, so that the model also learns what is slow.
std::vector<Plan> sample_plans(const ProblemClass& facts, std::size_t count, std::mt19937 random) {
  std::vector<Plan> plans = tuning_candidates(facts, kArchitecture);
  std::erase_if(plans, [](const Plan& plan) { return plan.choice.group > 1; });
  std::ranges::shuffle(plans.begin() + std::min<Int>(std::ssize(plans), 2), plans.end(), random);
  plans.resize(std::min(plans.size(), count * 2 / 3));
  std::vector<Plan> pool;
  for (const Strategy strategy : kStrategies) {
    std::ranges::move(
        best_plans(facts, kArchitecture, strategy, strategy == Strategy::kTiled ? 2 * count : 3),
        std::back_inserter(pool));
  }
  std::ranges::shuffle(pool, random);
  pool.resize(std::min(pool.size(), count - plans.size()));
  for (Plan& plan : pool) {
    const PerAxis<Int> threads = thread_counts(facts, plan.choice);
    plan.choice.threads = threads[random() % threads.size()];
    plan.choice.prefetches = can_prefetch(plan.choice.strategy) && random() % 3 != 0;
    if (random() % 3 == 0) plan.choice.order = static_cast<Order>(random() % 3);
    plan = elaborate(facts, kArchitecture, plan.choice);
    if (plan.blocks_per_sm > 0) plans.push_back(plan);
  }
  return plans;
}

// The best plain Plan, to compare with, and then TMA's: its best few, and others at random.
std::vector<Plan> sample_tma_plans(const ProblemClass& facts, std::size_t count,
                                   std::mt19937 random) {
  std::vector<Plan> plans = best_plans(facts, kArchitecture, Strategy::kTma, 3 * count);
  if (plans.empty()) return plans;
  const std::size_t distinct = plans.size();
  const std::size_t kept = std::min(distinct, count / 4);
  std::ranges::shuffle(plans.begin() + static_cast<Int>(kept), plans.end(), random);
  plans.resize(std::min(count, 4 * distinct));
  for (std::size_t i = kept; i < plans.size(); ++i) {
    plans[i] = with_prefetching(reordered(plans[i % distinct], static_cast<Order>(random() % 3), 1),
                                random() % 2 == 0);
  }
  Architecture without_tma = kArchitecture;
  without_tma.number = 89;
  plans.push_back(choose_plan(facts, without_tma));
  return plans;
}

Key key_of(const std::string& source) {
  return kernel_key(generated_compilation(source, kArchitecture.name), "");
}

// NVRTC scales over processes far better than over threads.
void compile_all(const std::set<std::string>& sources, DiskStore& store) {
  std::vector<pid_t> children;
  for (int share = 0, shares = usable_cores(); share < shares; ++share) {
    if (children.emplace_back(fork()) != 0) continue;
    const Nvrtc nvrtc;
    int index = 0;
    for (const std::string& source : sources) {
      if (index++ % shares == share)
        store.write(key_of(source),
                    nvrtc.compile(generated_compilation(source, kArchitecture.name)).cubin());
    }
    _exit(0);
  }
  for (const pid_t child : children) wait_for_exit(child);
}

void time_plans(const Case& entry, const std::vector<Plan>& plans, DiskStore& store,
                Testbed& testbed) {
  if (plans.empty()) return;
  const Problem problem = lower(entry.permutation);
  testbed.load(problem);
  const double copy_seconds = testbed.time_copy();
  for (const Plan& plan : plans) {
    const Key key = key_of(render_source(plan));
    v1::Kernel kernel;
    kernel.set_key(key.text());
    kernel.set_cubin(store.read(key).value());
    *kernel.mutable_recipe() = to_wire(plan.recipe);
    const double seconds =
        testbed.time(make_launcher(LoadedKernel(kernel, 0), canonicalize(problem)), 1);
    fmt::print("{}\n", to_line({{"name", entry.name},
                                {"share", copy_seconds / seconds},
                                {"choice", to_json(plan.choice)}}));
  }
  std::fflush(stdout);
}

void measure(decltype(&sample_plans) sample, std::size_t count, const std::vector<Case>& cases) {
  std::vector<std::vector<Plan>> plans(cases.size());
  parallel_for(std::ssize(cases), usable_cores(),
               [&](Int i) { plans[i] = sample(class_of(cases[i]), count, std::mt19937(i)); });
  std::set<std::string> sources;
  for (const std::vector<Plan>& list : plans)
    std::ranges::transform(list, std::inserter(sources, sources.end()), render_source);
  const test::TemporaryDirectory directory;
  DiskStore store(directory.path(), EntryKind::kKernel, kGiB);
  fmt::print(stderr, "compiling {} kernels\n", sources.size());
  compile_all(sources, store);

  use_device(0);
  Testbed testbed;
  for (std::size_t i = 0; i < cases.size(); ++i) time_plans(cases[i], plans[i], store, testbed);
}

void print_terms(const std::string& timings, const std::vector<Case>& cases) {
  std::ifstream file(timings);
  for (std::string line; std::getline(file, line);) {
    Json timing = Json::parse(line);
    const auto entry = std::ranges::find(cases, timing["name"].get<std::string>(), &Case::name);
    if (entry == cases.end()) continue;
    const ProblemClass facts = class_of(*entry);
    const Choice choice = choice_from(timing["choice"]);
    // Only Tune picks groups.
    if (choice.group > 1 || why_not(choice.strategy, facts, kArchitecture)) continue;
    const Plan plan = elaborate(facts, kArchitecture, choice);
    timing["suite"] = entry->suite;
    timing["size"] = facts.size;
    timing["choice"] = to_string(plan.choice);
    timing["terms"] = CostModel(facts, kArchitecture).terms(plan);
    fmt::print("{}\n", to_line(timing));
  }
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 3 ||
      (arguments[0] != "measure" && arguments[0] != "measure-tma" && arguments[0] != "terms")) {
    throw std::invalid_argument(
        "usage: calibrate (measure PLANS | measure-tma PLANS | terms TIMINGS) CASES..");
  }
  const std::vector<permuted::Case> cases =
      permuted::read_cases({arguments.begin() + 2, arguments.end()});
  if (arguments[0] == "terms") {
    permuted::print_terms(arguments[1], cases);
  } else {
    permuted::measure(
        arguments[0] == "measure" ? permuted::sample_plans : permuted::sample_tma_plans,
        std::stoul(arguments[1]), cases);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "calibrate: %s\n", error.what());
  return 1;
}
