#include <fmt/format.h>

#include <set>

#include "client/sources/kernel_store.hpp"
#include "core/base/architecture.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "core/classify/extent_ranges.hpp"
#include "jit/cache/disk_store.hpp"
#include "proto/wire/problem.hpp"
#include "server/cli/commands/commands.hpp"
#include "server/cli/commands/progress.hpp"
#include "server/cli/formats/cases.hpp"
#include "server/cli/formats/output.hpp"
#include "server/cli/formats/text.hpp"

namespace permuted {
namespace {

struct Tally {
  std::string suite;
  std::string name;
  std::string arch;
  Int classes = 0;
  std::set<std::string> keys;
  Int compiled = 0;
};

struct Work {
  std::vector<Tally> tallies;
  std::vector<std::pair<std::size_t, v1::GetKernelRequest>>
      requests;  // With the index of its tally.
};

// Stored tuning is for a model, so a GPU of the daemon's gets the kernels that its clients will ask
// for.
std::vector<v1::GetKernelRequest> targets_of(const WarmOptions& options,
                                             const v1::GetStatusResponse& status) {
  std::set<std::string> missing;
  for (const std::string& arch : options.architectures)
    missing.insert(parse_architecture(arch).name);
  const std::set<std::string> wanted = missing;
  std::set<std::pair<std::string, std::string>> pairs;
  for (const v1::GetStatusResponse::Device& device : status.devices()) {
    if (wanted.empty() || wanted.contains(device.arch()))
      pairs.emplace(device.arch(), device.model());
    missing.erase(device.arch());
  }
  for (const std::string& arch : missing) pairs.emplace(arch, "");
  if (pairs.empty())
    reject("--arch: name one or more, such as sm_80,sm_90, since the daemon has no GPU");
  std::vector<v1::GetKernelRequest> targets;
  for (const auto& [arch, model] : pairs) {
    v1::GetKernelRequest& target = targets.emplace_back();
    target.set_arch(arch);
    target.set_gpu_model(model);
    target.set_store(true);
  }
  return targets;
}

void add_case(const Case& entry, std::span<const ExtentRange> ranges, bool adds_exact,
              const std::vector<v1::GetKernelRequest>& targets, Work& work) {
  std::vector<Permutation> members;
  try {
    members = one_of_each_class(entry.permutation, ranges);
  } catch (const Error& error) {
    reject("case {}: {}", in_quotes(entry.name), error.what());
  }
  for (const v1::GetKernelRequest& target : targets) {
    const auto add = [&](const Permutation& permutation, Tier tier, bool is_untuned) {
      v1::GetKernelRequest& request =
          work.requests.emplace_back(work.tallies.size(), target).second;
      *request.mutable_problem() = to_wire(permutation);
      request.set_tier(std::string(name_of(tier)));
      request.set_untuned(is_untuned);
    };
    // A tuned kernel would not serve a whole range.
    for (const Permutation& member : members) add(member, Tier::kClass, !ranges.empty());
    if (adds_exact && lower(entry.permutation).elements() > 0)
      add(entry.permutation, Tier::kExact, false);
    work.tallies.push_back({entry.suite, entry.name, target.arch(), std::ssize(members)});
  }
}

// Each was stored, but the last may have pushed the first out.
void require_room(const std::map<std::string, Int>& cubin_bytes, Int limit) {
  constexpr Int kLabelBytes = 256;
  Int total = 0;
  for (const auto& [key, bytes] : cubin_bytes) total += DiskStore::footprint(bytes + kLabelBytes);
  if (total <= DiskStore::kept_of(limit)) return;
  fail(Code::kResourceExhausted, "the kernels take {}, but the disk cache keeps {} (--cache-size)",
       format_bytes(total), format_bytes(DiskStore::kept_of(limit)));
}

void report(const CommonOptions& common, const std::vector<Tally>& tallies) {
  std::set<std::string> keys;
  Int compiled = 0;
  for (const Tally& tally : tallies) {
    keys.insert(tally.keys.begin(), tally.keys.end());
    compiled += tally.compiled;
    if (!common.json) continue;
    fmt::print("{}\n", to_line({{"name", tally.name},
                                {"suite", tally.suite},
                                {"arch", tally.arch},
                                {"classes", tally.classes},
                                {"kernels", tally.keys.size()},
                                {"compiled", tally.compiled}}));
  }
  if (!common.json) fmt::print("Kernels ready: {}. Compiled now: {}.\n", keys.size(), compiled);
}

}  // namespace

void warm_command(const CommonOptions& common, const WarmOptions& options) {
  const std::vector<Case> cases = read_cases(options.paths);
  const Channel channel(common.client);
  const v1::GetStatusResponse status = channel.get_status();
  const std::vector<v1::GetKernelRequest> targets = targets_of(options, status);
  Work work;
  std::map<std::string, Int> cubin_bytes;
  for (const Case& entry : cases)
    add_case(entry, entry.ranges.empty() ? options.ranges : entry.ranges, options.is_exact, targets,
             work);
  {
    Progress progress("compiling", std::ssize(work.requests));
    std::mutex mutex;
    parallel_for(std::ssize(work.requests), kParallelRequests, [&](Int i) {
      const v1::GetKernelResponse response = channel.get_kernel(work.requests[i].second);
      const std::lock_guard lock(mutex);
      Tally& tally = work.tallies[work.requests[i].first];
      tally.keys.insert(response.kernel().key());
      cubin_bytes[response.kernel().key()] = std::ssize(response.kernel().cubin());
      if (response.cache() == "miss") ++tally.compiled;
      progress.advance();
    });
  }
  require_room(cubin_bytes, static_cast<Int>(status.cache().disk_limit_bytes()));
  report(common, work.tallies);
}

}  // namespace permuted
