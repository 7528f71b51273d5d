#include <fmt/format.h>

#include <cmath>

#include "cli/commands/commands.hpp"
#include "cli/commands/local_gpu.hpp"
#include "cli/commands/progress.hpp"
#include "cli/formats/cases.hpp"
#include "cli/formats/output.hpp"
#include "client/api/open_source.hpp"
#include "client/tiers/kernel_store.hpp"
#include "client/transport/channel.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "jit/planner/planner.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/testbed.hpp"

namespace permuted {
namespace {

struct Measurement {
  const Case* entry;
  std::string strategy;
  bool is_tuned;
  Int bytes;
  double seconds;
  double copy_seconds;

  [[nodiscard]] double share() const { return copy_seconds / seconds; }
};

Problem problem_of(const Case& entry) { return *Work(entry.request).problem(); }

std::vector<Case> selected_cases(const BenchOptions& options) {
  std::vector<Case> cases = read_cases(options.paths);
  for (const std::string& suite : options.suites) {
    if (std::ranges::count(cases, suite, &Case::suite) == 0)
      reject("--suite: no case is in {}", in_quotes(suite));
  }
  std::erase_if(cases, [&](const Case& entry) {
    return !options.suites.empty() && std::ranges::count(options.suites, entry.suite) == 0;
  });
  for (const Case& entry : cases) {
    if (problem_of(entry).elements() == 0)
      reject("case {}: an empty tensor cannot be timed", in_quotes(entry.name));
  }
  return cases;
}

bool can_serve(const Strategy* forced, const Case& entry, const DeviceInfo& device) {
  if (forced == nullptr) return true;
  const ProblemClass problem_class = classify(canonicalize(problem_of(entry)), true);
  return !best_plans(problem_class, parse_architecture(device.arch), *forced, 1).empty();
}

// Nothing for a case that the forced strategy or the tier cannot serve. A built-in kernel has an
// empty response.
using Kernels = std::vector<std::optional<v1::GetKernelResponse>>;

// All compiling ends before any timing starts.
Kernels get_kernels(const ClientOptions& client, const std::vector<Case>& cases,
                    const BenchOptions& options, const DeviceInfo& device) {
  Kernels kernels(cases.size());
  if (parse_tier(options.tier) == Tier::kBuiltIn) {
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (bind_built_in(canonicalize(problem_of(cases[i]))))
        kernels[i].emplace().set_strategy("built-in");
    }
    return kernels;
  }
  const SharedSource source = open_source(client);
  Progress progress(options.tunes ? "tuning" : "compiling", std::ssize(cases));
  parallel_for(std::ssize(cases), options.tunes ? 1 : kParallelRequests, [&](Int i) {
    v1::TuneRequest tune;
    v1::GetKernelRequest request;
    write_request(cases[i].request, request);
    write_request(cases[i].request, tune);
    tune.set_device(device.uuid);
    tune.set_strategy(options.strategy);
    request.set_arch(device.arch);
    request.set_gpu_model(device.model);
    *request.mutable_card() = to_wire(device.card);
    request.set_strategy(options.strategy);
    request.set_tier(options.tier);
    if (can_serve(parse_strategy(options.strategy), cases[i], device)) {
      if (options.tunes) std::ignore = Channel(client).tune(tune);
      kernels[i] = source->get_kernel(request);
    }
    progress.advance();
  });
  return kernels;
}

Measurement measure(Testbed& testbed, const Case& entry, const v1::GetKernelResponse& response,
                    int device) {
  const Problem problem = problem_of(entry);
  const Launcher launch =
      response.has_kernel()
          ? make_launcher(LoadedKernel(response.kernel(), device), canonicalize(problem))
          : make_built_in_launcher(canonicalize(problem), device, built_in_image_for(device));
  testbed.load(problem);
  if (const std::string fault = testbed.fault_of(launch); !fault.empty()) {
    fail(Code::kInternal, "case {}: the kernel gave {}", in_quotes(entry.name), fault);
  }
  return {&entry,
          response.strategy(),
          response.tuned(),
          copy_equivalent_bytes(problem),
          testbed.time(launch),
          testbed.time_copy()};
}

std::string describe(const Measurement& result, bool json, const DeviceInfo& device) {
  if (json) {
    return to_line({{"name", result.entry->name},
                    {"suite", result.entry->suite},
                    {"share", result.share()},
                    {"strategy", result.strategy},
                    {"tuned", result.is_tuned},
                    {"bytes", result.bytes},
                    {"seconds", result.seconds},
                    {"copy_seconds", result.copy_seconds},
                    {"gpu_model", device.model}});
  }
  return fmt::format("{:<8} {:<26} {:<8} {:9.1f} us {:6.0f} GB/s  {:.3f}{}", result.entry->suite,
                     result.entry->name, result.strategy, result.seconds * 1e6,
                     2e-9 * static_cast<double>(result.bytes) / result.seconds, result.share(),
                     result.is_tuned ? "  tuned" : "");
}

void print_summary(std::FILE* to, const std::vector<Measurement>& results,
                   const DeviceInfo& device) {
  std::map<std::string, std::vector<const Measurement*>> suites;
  for (const Measurement& result : results) suites[result.entry->suite].push_back(&result);
  fmt::print(to, "\nShare of copy speed on {}; every result was checked.\n", device.model);
  for (const auto& [suite, members] : suites) {
    double log_sum = 0;
    for (const Measurement* member : members) log_sum += std::log(member->share());
    const Measurement* worst = std::ranges::min(members, {}, &Measurement::share);
    fmt::print(to, "{:<8} {:3} cases  geometric mean {:.3f}  worst {:.3f} ({})\n", suite,
               members.size(), std::exp(log_sum / static_cast<double>(members.size())),
               worst->share(), worst->entry->name);
  }
}

}  // namespace

void bench_command(const CommonOptions& common, const BenchOptions& options) {
  const std::vector<Case> cases = selected_cases(options);
  const bool is_forced = parse_strategy(options.strategy) != nullptr;
  if (parse_tier(options.tier) == Tier::kBuiltIn && (is_forced || options.tunes))
    reject("--tier: the built-in kernels have no strategies to force or tune");
  const LocalGpu gpu = open_local_gpu(DeviceName(options.device));
  if (!gpu.device)
    fail(Code::kFailedPrecondition, "bench times GPU kernels, so it needs a GPU. {}", gpu.why_none);
  const Kernels kernels = get_kernels(common.client, cases, options, *gpu.device);

  Testbed testbed;
  std::vector<Measurement> results;
  {
    Progress progress("timing", std::ssize(cases));
    for (std::size_t i = 0; i < cases.size(); ++i, progress.advance()) {
      if (!kernels[i]) continue;
      results.push_back(measure(testbed, cases[i], *kernels[i], gpu.device->ordinal));
      progress.print(describe(results.back(), common.json, *gpu.device));
    }
  }
  std::FILE* to = common.json ? stderr : stdout;
  print_summary(to, results, *gpu.device);
  if (results.size() < cases.size())
    fmt::print(to, "{} cases were left out, since {} cannot serve them.\n",
               cases.size() - results.size(), is_forced ? options.strategy : "that tier");
}

}  // namespace permuted
