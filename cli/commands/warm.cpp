#include <fmt/format.h>

#include <set>

#include "cli/commands/commands.hpp"
#include "cli/commands/progress.hpp"
#include "cli/formats/cases.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/outputs.hpp"
#include "cli/formats/text.hpp"
#include "client/api/open_source.hpp"
#include "client/tiers/kernel_store.hpp"
#include "core/base/architecture.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "core/work/extent_ranges.hpp"
#include "jit/cache/disk_store.hpp"
#include "jit/cache/pack.hpp"
#include "proto/wire/problem.hpp"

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

struct Order {
  std::size_t tally;
  v1::GetKernelRequest request;
};

struct Orders {
  std::vector<Tally> tallies;
  std::vector<Order> orders;
};

struct Delivery {
  internal::Pack::Entry entry;
  bool was_compiled = false;
};

// By key and recipe.
using Fetched = std::map<std::pair<std::string, std::string>, internal::Pack::Entry>;

// Stored tuning is for a model, so a GPU of the daemon's gets the kernels that its clients will ask
// for. Kernels for an architecture that is named are planned for no one card, and so serve all.
std::vector<v1::GetKernelRequest> targets_of(const WarmOptions& options,
                                             const v1::GetStatusResponse& status) {
  std::set<std::string> missing;
  for (const std::string& arch : options.architectures) {
    const Architecture architecture = parse_architecture(arch);
    if (architecture.is_virtual() && !options.pack_path.empty())
      reject("--arch: a pack holds cubins, so name sm_{} in place of {}", architecture.number,
             arch);
    missing.insert(architecture.name);
  }
  const std::set<std::string> wanted = missing;
  std::map<std::pair<std::string, std::string>, v1::Card> cards;  // By architecture and model.
  for (const v1::GetStatusResponse::Device& device : status.devices()) {
    if (wanted.empty() || wanted.contains(device.arch()))
      cards[{device.arch(), device.model()}] = wanted.empty() ? device.card() : v1::Card();
    missing.erase(device.arch());
  }
  for (const std::string& arch : missing) cards[{arch, ""}] = {};
  if (cards.empty())
    reject("--arch: name one or more, such as sm_80,sm_90, since there is no GPU to take it from");
  std::vector<v1::GetKernelRequest> targets;
  for (const auto& [names, card] : cards) {
    v1::GetKernelRequest& target = targets.emplace_back();
    target.set_arch(names.first);
    target.set_gpu_model(names.second);
    *target.mutable_card() = card;
    target.set_store(options.pack_path.empty());
  }
  return targets;
}

void add_case(const Case& entry, const WarmOptions& options,
              const std::vector<v1::GetKernelRequest>& targets, Orders& work) {
  const std::vector<ExtentRange>& ranges = entry.ranges.empty() ? options.ranges : entry.ranges;
  const bool is_for_pack = !options.pack_path.empty();
  std::vector<Request> members;
  try {
    members = one_of_each_class(entry.request, ranges);
  } catch (const Error& error) {
    reject("case {}: {}", in_quotes(entry.name), error.what());
  }
  for (const v1::GetKernelRequest& target : targets) {
    const auto add = [&](const Request& wanted, Tier tier, bool is_untuned) {
      v1::GetKernelRequest request = target;
      write_request(wanted, request);
      request.set_tier(std::string(name_of(tier)));
      request.set_untuned(is_untuned);
      work.orders.push_back({work.tallies.size(), std::move(request)});
    };
    // A tuned kernel would not serve a whole range, nor all that a pack is asked for.
    for (const Request& member : members) add(member, Tier::kClass, is_for_pack || !ranges.empty());
    if ((options.is_exact || is_for_pack) && !Work(entry.request).is_empty())
      add(entry.request, Tier::kExact, false);
    work.tallies.push_back({entry.suite, entry.name, target.arch(), std::ssize(members)});
  }
}

Delivery deliver(const KernelSource& source, const v1::GetKernelRequest& request) {
  v1::GetKernelResponse response = source.get_kernel(request);
  Delivery delivery{.was_compiled = response.cache() == "miss"};
  *delivery.entry.mutable_kernel() = std::move(*response.mutable_kernel());
  return delivery;
}

// Each was stored, but the last may have pushed the first out.
void require_room(const Fetched& kernels, Int limit) {
  constexpr Int kLabelBytes = 256;
  std::map<std::string, Int> cubin_bytes;
  for (const auto& [identity, entry] : kernels)
    cubin_bytes[identity.first] = std::ssize(entry.kernel().cubin());
  Int total = 0;
  for (const auto& [key, bytes] : cubin_bytes) total += DiskStore::footprint(bytes + kLabelBytes);
  if (total <= DiskStore::kept_of(limit)) return;
  fail(Code::kResourceExhausted, "the kernels take {}, but the disk cache keeps {} (--cache-size)",
       format_bytes(total), format_bytes(DiskStore::kept_of(limit)));
}

Fetched fetch_all(const KernelSource& source, Orders& work) {
  std::vector<Delivery> deliveries(work.orders.size());
  Progress progress("compiling", std::ssize(deliveries));
  parallel_for(std::ssize(deliveries), kParallelRequests, [&](Int i) {
    deliveries[i] = deliver(source, work.orders[i].request);
    progress.advance();
  });
  Fetched kernels;
  std::set<std::string> compiled;
  for (std::size_t i = 0; i < deliveries.size(); ++i) {
    Tally& tally = work.tallies[work.orders[i].tally];
    internal::Pack::Entry& entry = deliveries[i].entry;
    const std::string key = entry.kernel().key();
    tally.keys.insert(key);
    if (deliveries[i].was_compiled && compiled.insert(key).second) ++tally.compiled;
    entry.set_label(tally.name);
    // Classes that share a cubin each have a recipe of their own.
    const std::pair identity(key, entry.kernel().recipe().SerializeAsString());
    kernels.try_emplace(identity, std::move(entry));
  }
  return kernels;
}

std::string pack_of(const Fetched& kernels, const std::string& nvrtc) {
  internal::Pack pack;
  pack.set_written_by(PERMUTED_VERSION);
  pack.set_nvrtc_version(nvrtc.substr(0, nvrtc.find(' ')));
  for (const auto& [identity, entry] : kernels) *pack.add_entries() = entry;
  return encode_pack(pack);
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
  const std::vector<Case> cases = read_cases(options.paths, true);
  Inputs inputs;
  for (const std::string& path : options.paths) inputs.push_back({path, "it is a case file"});
  Outputs outputs(std::move(inputs));
  Output& pack = outputs.add_if_named(options.pack_path, FileKind::kPack);
  const SharedSource source = open_source(common.client);
  const v1::GetStatusResponse status = source->get_status();
  const std::vector<v1::GetKernelRequest> targets = targets_of(options, status);
  Orders work;
  for (const Case& entry : cases) add_case(entry, options, targets, work);
  const Fetched kernels = fetch_all(*source, work);
  if (options.pack_path.empty()) {
    require_room(kernels, static_cast<Int>(status.cache().disk_limit_bytes()));
  } else {
    pack.write(pack_of(kernels, status.nvrtc()));
    outputs.commit();
    if (outputs.use_standard_output()) return;
  }
  report(common, work.tallies);
  // A pack is often made where no driver guides the choice of NVRTC.
  if (!options.pack_path.empty() && !common.json) {
    fmt::print(
        "The pack needs a driver for CUDA {} or later. PERMUTED_NVRTC chooses the compiler.\n",
        status.nvrtc().substr(0, status.nvrtc().find('.')));
  }
}

}  // namespace permuted
