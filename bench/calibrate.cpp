// Gathers what the cost model is fitted to. See docs/performance.md.
//
//   calibrate measure PLANS CASES.jsonl.. > timings.jsonl        on a GPU: about PLANS plans a case
//   calibrate measure=tma PLANS CASES.jsonl.. > timings.jsonl    the same for one strategy
//   calibrate terms timings.jsonl CASES.jsonl.. > terms.jsonl    adds the model's terms
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "core/base/parallel.hpp"
#include "jit/jit.hpp"
#include "jit/planner/cost.hpp"
#include "proto/wire/recipe.hpp"
#include "server/cli/formats/cases.hpp"
#include "server/cli/formats/output.hpp"
#include "server/gpu/testbed.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

// The weights are fitted on an H100.
const Architecture kArchitecture = parse_architecture("sm_90");
constexpr Int kCacheBytes = 4 * kGiB;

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
  return {choice.strategy->name(),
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
  return {parse_strategy(choice[0].get<std::string>()),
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
std::vector<Plan> sample_plans(const ProblemClass& problem_class, std::size_t count,
                               std::mt19937 random) {
  std::vector<Plan> plans = tuning_candidates(problem_class, kArchitecture);
  std::erase_if(plans, [](const Plan& plan) { return plan.choice.group > 1; });
  std::ranges::shuffle(plans.begin() + std::min<Int>(std::ssize(plans), 2), plans.end(), random);
  plans.resize(std::min(plans.size(), count * 2 / 3));
  std::vector<Plan> pool;
  for (const Strategy* strategy : all_strategies()) {
    const std::size_t breadth = 2 * strategy->traits().tuned_plans;
    std::ranges::move(best_plans(problem_class, kArchitecture, *strategy, breadth),
                      std::back_inserter(pool));
  }
  std::ranges::shuffle(pool, random);
  pool.resize(std::min(pool.size(), count - plans.size()));
  for (Plan& plan : pool) {
    const PerAxis<Int> threads = plan.strategy().thread_counts(problem_class, plan.choice);
    plan.choice.threads = threads[random() % threads.size()];
    plan.choice.prefetches = plan.strategy().traits().can_prefetch && random() % 3 != 0;
    if (random() % 3 == 0) plan.choice.order = static_cast<Order>(random() % 3);
    plan = elaborate(problem_class, kArchitecture, plan.choice);
    if (plan.blocks_per_sm > 0) plans.push_back(plan);
  }
  return plans;
}

// One strategy's best few Plans, and others of it at random.
std::vector<Plan> sample_plans_of(const Strategy& strategy, const ProblemClass& problem_class,
                                  std::size_t count, std::mt19937 random) {
  std::vector<Plan> plans = best_plans(problem_class, kArchitecture, strategy, 3 * count);
  const std::size_t distinct = plans.size();
  const std::size_t kept = std::min(distinct, count / 4);
  std::ranges::shuffle(plans.begin() + static_cast<Int>(kept), plans.end(), random);
  plans.resize(std::min(count, 4 * distinct));
  for (std::size_t i = kept; i < plans.size(); ++i) {
    plans[i] = with_prefetching(reordered(plans[i % distinct], static_cast<Order>(random() % 3), 1),
                                strategy.traits().can_prefetch && random() % 2 == 0);
  }
  return plans;
}

// NVRTC scales over processes far better than over threads. Each leaves its cubins in the cache.
void compile_all(const std::vector<std::vector<Plan>>& plans, const std::string& cache_directory) {
  std::vector<pid_t> children;
  for (std::size_t share = 0, shares = usable_cores(); share < shares; ++share) {
    if (children.emplace_back(fork()) != 0) continue;
    Jit jit({cache_directory, kCacheBytes});
    for (std::size_t i = share; i < plans.size(); i += shares) {
      for (const Plan& plan : plans[i]) jit.get({plan}, kArchitecture);
    }
    _exit(0);
  }
  for (const pid_t child : children) wait_for_exit(child);
}

void time_plans(const Case& entry, const std::vector<Plan>& plans, Jit& jit, Testbed& testbed) {
  if (plans.empty()) return;
  const Problem problem = lower(entry.permutation);
  testbed.load(problem);
  const double copy_seconds = testbed.time_copy();
  for (const Plan& plan : plans) {
    const Jit::Kernel made = jit.get({plan}, kArchitecture);
    v1::Kernel kernel;
    kernel.set_key(made.design.key.text());
    kernel.set_cubin(made.compiled.cubin());
    *kernel.mutable_recipe() = to_wire(plan.recipe);
    const double seconds =
        testbed.time(make_launcher(LoadedKernel(kernel, 0), canonicalize(problem)), 1);
    fmt::print("{}\n", to_line({{"name", entry.name},
                                {"share", copy_seconds / seconds},
                                {"choice", to_json(plan.choice)}}));
  }
  std::fflush(stdout);
}

// `only` may be null.
void measure(const Strategy* only, std::size_t count, const std::vector<Case>& cases) {
  std::vector<std::vector<Plan>> plans(cases.size());
  parallel_for(std::ssize(cases), usable_cores(), [&](Int i) {
    plans[i] = only == nullptr ? sample_plans(class_of(cases[i]), count, std::mt19937(i))
                               : sample_plans_of(*only, class_of(cases[i]), count, std::mt19937(i));
  });
  const test::TemporaryDirectory directory;
  compile_all(plans, directory.path());

  use_device(0);
  Jit jit({directory.path(), kCacheBytes});
  Testbed testbed;
  for (std::size_t i = 0; i < cases.size(); ++i) time_plans(cases[i], plans[i], jit, testbed);
}

void print_terms(const std::string& timings, const std::vector<Case>& cases) {
  std::ifstream file(timings);
  for (std::string line; std::getline(file, line);) {
    Json timing = Json::parse(line);
    const auto entry = std::ranges::find(cases, timing["name"].get<std::string>(), &Case::name);
    if (entry == cases.end()) continue;
    const ProblemClass problem_class = class_of(*entry);
    const Choice choice = choice_from(timing["choice"]);
    // Only Tune picks groups.
    if (choice.group > 1 || choice.strategy->why_not(problem_class, kArchitecture)) continue;
    const Plan plan = elaborate(problem_class, kArchitecture, choice);
    timing["suite"] = entry->suite;
    timing["strategy"] = plan.strategy().name();
    timing["size"] = problem_class.size == SizeClass::kLarge ? "large" : "medium";
    timing["choice"] = to_string(plan.choice);
    std::vector<Bill::Item> items;
    std::ignore = CostModel(problem_class, kArchitecture).cost(plan, &items);
    for (const auto& [term, amount] : items) timing["terms"][std::string(term->name)] = amount;
    fmt::print("{}\n", to_line(timing));
  }
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 3 || (!arguments[0].starts_with("measure") && arguments[0] != "terms"))
    throw std::invalid_argument(
        "usage: calibrate (measure[=STRATEGY] PLANS | terms TIMINGS) CASES..");
  const std::vector<permuted::Case> cases =
      permuted::read_cases({arguments.begin() + 2, arguments.end()});
  if (arguments[0] == "terms") {
    permuted::print_terms(arguments[1], cases);
  } else {
    const std::size_t equals = arguments[0].find('=');
    const std::string strategy = equals == std::string::npos ? "" : arguments[0].substr(equals + 1);
    permuted::measure(permuted::parse_strategy(strategy), std::stoul(arguments[1]), cases);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "calibrate: %s\n", error.what());
  return 1;
}
