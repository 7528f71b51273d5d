// Gathers what the cost model is fitted to. See docs/performance.md.
//
//   calibrate measure PLANS CASES.jsonl.. > timings.jsonl    on a GPU: PLANS plans a case
//   calibrate refine PLANS < timings.jsonl > more.jsonl      the same, and PLANS near each best
//   calibrate terms < timings.jsonl > terms.jsonl            the model's terms for each timing
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <map>

#include "bench/calibrate/sampling.hpp"
#include "cli/formats/cases.hpp"
#include "cli/formats/output.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "jit/jit.hpp"
#include "jit/planner/cost.hpp"
#include "proto/wire/kernel_config.hpp"
#include "server/gpu/testbed.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

constexpr Int kCacheBytes = 4 * kGiB;
// One case in so many is timed with class kernels, and the others with exact ones.
constexpr std::size_t kCasesPerClassCase = 6;
// Up to this size, a check of each result costs little.
constexpr Int kCheckedBytes = 4 * kMiB;

Architecture architecture_here() {
  const DeviceInfo device = describe_device(0);
  return with_card(parse_architecture(device.arch), device.card);
}

std::vector<Trial> new_trials(const std::vector<Case>& cases) {
  const Architecture architecture = architecture_here();
  std::vector<Trial> trials;
  for (const Case& entry : cases) {
    const Tier tier = (trials.size() + 1) % kCasesPerClassCase == 0 ? Tier::kClass : Tier::kExact;
    trials.push_back(
        {entry.name, entry.suite, std::get<Permutation>(entry.request), tier, architecture});
  }
  return trials;
}

std::vector<Trial> read_trials() {
  std::vector<std::string> lines;
  for (std::string line; std::getline(std::cin, line);) lines.push_back(line);
  std::vector<Trial> trials(lines.size());
  parallel_for(std::ssize(lines), usable_cores(),
               [&](Int i) { trials[i] = parse_trial(lines[i]); });
  return trials;
}

std::vector<Plan> further_plans(const Trial& trial, std::size_t count, Int number) {
  std::vector<Plan> plans = plans_to_time(trial, count, number + trial.timings.size());
  if (trial.tier == Tier::kExact) {
    const Canonical problem = canonicalize(lower(trial.permutation));
    for (Plan& plan : plans) plan = with_geometry(std::move(plan), problem);
  }
  return plans;
}

// NVRTC scales over processes far better than over threads. Each leaves its cubins in the cache.
std::vector<pid_t> start_compiling(const std::vector<std::vector<Plan>>& plans_by_trial,
                                   const Architecture& architecture, const std::string& folder) {
  std::vector<pid_t> children;
  const std::size_t shares = std::max<std::size_t>(usable_cores() - 1, 1);
  for (std::size_t share = 0; share < shares; ++share) {
    if (children.emplace_back(fork()) != 0) continue;
    Jit jit({folder, kCacheBytes});
    std::size_t number = 0;
    for (const std::vector<Plan>& plans : plans_by_trial) {
      for (const Plan& plan : plans) {
        if (number++ % shares == share) jit.get(plan, architecture);
      }
    }
    _exit(0);
  }
  return children;
}

double to_nanoseconds(double seconds) { return std::round(seconds * 1e9); }

void add_timings(Trial& trial, const std::vector<Plan>& plans, Jit& jit, Testbed& testbed) {
  const Problem problem = lower(trial.permutation);
  testbed.load(problem);
  for (const Plan& plan : plans) {
    const Jit::Kernel made = jit.get(plan, trial.architecture);
    v1::Kernel kernel;
    write_kernel(made.design, made.compiled, true, kernel);
    const Launcher launch = make_launcher(LoadedKernel(kernel, 0), canonicalize(problem));
    const std::string fault = problem.bytes() <= kCheckedBytes ? testbed.fault_of(launch) : "";
    if (!fault.empty())
      fail(Code::kInternal, "{}: {} gave {}", trial.name, to_string(plan.choice), fault);
    trial.timings.push_back({plan.choice, to_nanoseconds(testbed.time(launch, 3))});
  }
  if (trial.copy_nanoseconds == 0) trial.copy_nanoseconds = to_nanoseconds(testbed.time_copy(3));
}

void measure(std::vector<Trial> trials, std::size_t count) {
  const Architecture architecture = architecture_here();
  if (std::ranges::any_of(
          trials, [&](const Trial& trial) { return trial.architecture.card != architecture.card; }))
    reject("these timings are from another kind of card");
  std::vector<std::vector<Plan>> plans(trials.size());
  parallel_for(std::ssize(trials), usable_cores(),
               [&](Int i) { plans[i] = further_plans(trials[i], count, i); });
  const test::TemporaryDirectory directory;
  const std::vector<pid_t> children = start_compiling(plans, architecture, directory.path());

  use_device(0);
  Jit jit({directory.path(), kCacheBytes});
  Testbed testbed;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    add_timings(trials[i], plans[i], jit, testbed);
    fmt::print("{}\n", line_of(trials[i]));
    std::fflush(stdout);
  }
  for (const pid_t child : children) wait_for_exit(child);
}

Json terms_of(const Trial& trial) {
  const ProblemClass problem_class = trial.planned_class();
  const CostModel model(problem_class, trial.architecture);
  Json plans = Json::array();
  for (const auto& [choice, nanoseconds] : trial.timings) {
    std::vector<CostSum::Item> items;
    const double cost = model.cost(elaborate(problem_class, trial.architecture, choice), &items);
    std::map<std::string, double> amounts;
    for (const auto& [term, amount] : items) amounts[std::string(term->name)] += amount;
    plans.push_back({{"choice", to_string(choice)},
                     {"share", trial.copy_nanoseconds / nanoseconds},
                     {"cost", cost},
                     {"terms", amounts}});
  }
  return {{"name", trial.name},
          {"suite", trial.suite},
          {"tier", name_of(trial.tier)},
          {"launch", model.launch()},
          {"plans", plans}};
}

void print_terms(const std::vector<Trial>& trials) {
  std::vector<std::string> lines(trials.size());
  parallel_for(std::ssize(trials), usable_cores(),
               [&](Int i) { lines[i] = to_line(terms_of(trials[i])); });
  for (const std::string& line : lines) fmt::print("{}\n", line);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments == std::vector<std::string>{"terms"}) {
    print_terms(read_trials());
  } else if (arguments.size() >= 3 && arguments[0] == "measure") {
    measure(new_trials(read_cases({arguments.begin() + 2, arguments.end()})),
            std::stoul(arguments[1]));
  } else if (arguments.size() == 2 && arguments[0] == "refine") {
    measure(read_trials(), std::stoul(arguments[1]));
  } else {
    reject("usage: calibrate (measure PLANS CASES.. | refine PLANS | terms)");
  }
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  permuted::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "calibrate: %s\n", error.what());
  return 1;
}
