#include "server/cache/kernel_cache.hpp"

#include <boost/asio/post.hpp>

namespace permuted {
namespace {

using namespace std::chrono_literals;

// Longer than a compile may take. A daemon that holds its claim past this is stuck.
constexpr auto kClaimPatience = 70s;

}  // namespace

KernelCache::KernelCache(asio::io_context& io, asio::thread_pool& disk_threads, Compiler& compiler,
                         const std::filesystem::path& directory, Int memory_bytes, Int disk_bytes)
    : io_(io),
      disk_threads_(disk_threads),
      compiler_(compiler),
      memory_(memory_bytes),
      disk_(directory, disk_bytes) {}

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
  if (!co_await offload(disk_threads_, read)) co_return found;
  ++counts_.disk_hits;
  co_return remember(key, std::move(compiled), "disk");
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

Task<KernelCache::Found> KernelCache::produce(const Key& key,
                                              const internal::Compilation& compilation) {
  Found found = co_await lookup(key);
  if (found.compiled) co_return found;
  const std::optional<Descriptor> held = co_await claim(key);
  // Whoever had the claim before may have made the entry.
  found = co_await lookup(key);
  if (found.compiled) co_return found;

  Compiler::Output output = co_await compiler_.compile(compilation);
  ++counts_.compiles;
  const auto name = [&] { return std::optional(kernel_key(compilation, output.library_identity)); };
  const Key true_key = *co_await offload(disk_threads_, name);
  const auto write = [&] { return disk_.write(true_key, output.compiled.SerializeAsString()); };
  if (co_await offload(disk_threads_, write)) asio::post(disk_threads_, [this] { disk_.trim(); });
  const Found compiled = remember(true_key, std::move(output.compiled), "miss");
  co_return true_key == key ? compiled : found;
}

Task<std::optional<Descriptor>> KernelCache::claim(const Key& key) {
  const auto deadline = std::chrono::steady_clock::now() + kClaimPatience;
  const auto attempt = [&] { return disk_.try_claim(key); };
  while (true) {
    std::optional<Descriptor> held = co_await offload(disk_threads_, attempt);
    if (held || std::chrono::steady_clock::now() > deadline) co_return held;
    co_await sleep_for(10ms);
  }
}

KernelCache::Found KernelCache::remember(const Key& key, internal::Compiled compiled,
                                         std::string_view tier) {
  auto shared = std::make_shared<const internal::Compiled>(std::move(compiled));
  memory_.insert(key.text(), shared, static_cast<Int>(shared->ByteSizeLong()));
  return {std::move(shared), tier};
}

}  // namespace permuted
