#include "server/kernels/kernel_cache.hpp"

#include <boost/asio/post.hpp>

#include "server/base/log.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A daemon that holds its claim this much longer than a compile may take is stuck.
constexpr auto kClaimGrace = 10s;

}  // namespace

KernelCache::KernelCache(asio::io_context& io, asio::thread_pool& disk_threads, Compiler& compiler,
                         RemoteStore& remote, const std::filesystem::path& cache_directory,
                         Int memory_bytes, Int disk_bytes)
    : io_(io),
      disk_threads_(disk_threads),
      compiler_(compiler),
      remote_(remote),
      memory_(memory_bytes),
      disk_(cache_directory, EntryKind::kKernel, disk_bytes, log_warning) {}

Task<KernelCache::Found> KernelCache::lookup(const Key& key) {
  Found found{memory_.find(key.text()), "memory"};
  if (found.compiled) {
    ++counts_.memory_hits;
    co_return found;
  }
  internal::Compiled compiled;
  const auto read = [&] {
    const std::optional<std::string> payload = disk_.read(key);
    return payload && compiled.ParseFromString(*payload);
  };
  if (co_await offload(disk_threads_, read)) {
    ++counts_.disk_hits;
    co_return remember(key, std::move(compiled), "disk");
  }
  const RemoteStore::Read shared = co_await remote_.read(EntryKind::kKernel, key);
  if (!shared.payload || !compiled.ParseFromString(*shared.payload)) co_return found;
  co_await keep_on_disk(key, *shared.payload, compiled.is_users());
  ++counts_.remote_hits;
  co_return remember(key, std::move(compiled), "remote");
}

Task<KernelCache::Found> KernelCache::get(const Key& key,
                                          const internal::Compilation& compilation) {
  if (memory_.find(key.text())) co_return co_await lookup(key);
  std::shared_ptr<Flight>& slot = flights_[key.text()];
  const bool is_first = slot == nullptr;
  if (is_first) slot = std::make_shared<Flight>(io_);
  const std::shared_ptr<Flight> flight = slot;
  if (is_first) {
    try {
      flight->found = co_await produce(key, compilation);
    } catch (const std::exception&) {
      flight->failure = std::current_exception();
    }
    flights_.erase(key.text());
    flight->landed.notify_all();
  } else {
    co_await flight->landed.wait();
  }
  if (flight->failure) std::rethrow_exception(flight->failure);
  Found found = flight->found;
  if (!is_first && found.compiled) {
    ++counts_.memory_hits;
    found.tier = "memory";
  }
  co_return found;
}

// A key is claimed only once a worker is free for it. So daemons that are all asked for the same
// kernels share the work, and none holds others up with its queue.
Task<KernelCache::Found> KernelCache::produce(const Key& key,
                                              const internal::Compilation& compilation) {
  std::optional<Clock::time_point> patience_ends;
  for (auto pause = 5ms;; pause = std::min(2 * pause, 100ms)) {
    Found found = co_await lookup(key);
    if (found.compiled) co_return found;
    WorkerPool::Turn turn = co_await compiler_.wait_for_turn(compilation);
    const std::optional<Claim> claim = co_await try_claim(key);
    if (!patience_ends) patience_ends = Clock::now() + compiler_.time_limit() + kClaimGrace;
    if (claim || Clock::now() > *patience_ends) {
      // Whoever had the claim before may have made the entry.
      found = co_await lookup(key);
      if (!found.compiled) found = co_await compile(std::move(turn), key, compilation);
      co_return found;
    }
    turn.reset();
    co_await sleep_for(pause);
  }
}

Task<std::optional<KernelCache::Claim>> KernelCache::try_claim(const Key& key) {
  std::optional<Claim> claim;
  const auto attempt = [&] { return disk_.try_claim(key); };
  std::optional<Descriptor> on_disk = co_await offload(disk_threads_, attempt);
  if (!on_disk) co_return claim;
  std::optional<RemoteStore::Lease> lease = co_await remote_.try_lease(key);
  if (lease) claim = Claim{std::move(*on_disk), std::move(*lease)};
  co_return claim;
}

Task<KernelCache::Found> KernelCache::compile(WorkerPool::Turn turn, const Key& key,
                                              const internal::Compilation& compilation) {
  const Clock::time_point start = Clock::now();
  Compiler::Output output = co_await compiler_.compile(std::move(turn), compilation);
  ++counts_.compiles;
  counts_.compile_seconds += std::chrono::duration<double>(Clock::now() - start).count();
  const auto name = [&] { return kernel_key(compilation, output.library_identity); };
  const Key true_key = co_await offload(disk_threads_, name);
  co_await store(true_key, output.compiled);
  Found found = remember(true_key, std::move(output.compiled), "miss");
  if (true_key != key) found = {};
  co_return found;
}

Task<KernelCache::Stored> KernelCache::store(const Key& key, const internal::Compiled& compiled) {
  const auto encode = [&] { return compiled.SerializeAsString(); };
  const std::string payload = co_await offload(disk_threads_, encode);
  const bool is_on_disk = co_await keep_on_disk(key, payload, compiled.is_users());
  const bool is_shared = co_await remote_.write(EntryKind::kKernel, key, payload);
  co_return Stored{is_on_disk, is_shared};
}

Task<bool> KernelCache::keep_on_disk(const Key& key, const std::string& payload, bool is_private) {
  const auto keep = [&] { return disk_.keep(key, payload, is_private); };
  const bool is_kept = co_await offload(disk_threads_, keep);
  asio::post(disk_threads_, [this] { disk_.trim(); });
  co_return is_kept;
}

KernelCache::Figures KernelCache::figures() const {
  Figures figures = counts_;
  figures.memory_entries = memory_.size();
  figures.memory_bytes = memory_.bytes();
  figures.disk_rejected = disk_.rejected();
  figures.disk_fault = disk_.fault();
  return figures;
}

KernelCache::Found KernelCache::remember(const Key& key, internal::Compiled compiled,
                                         std::string_view tier) {
  auto shared = std::make_shared<const internal::Compiled>(std::move(compiled));
  memory_.insert(key.text(), shared, static_cast<Int>(shared->ByteSizeLong()));
  return {std::move(shared), tier};
}

}  // namespace permuted
