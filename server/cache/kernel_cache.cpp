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
  if (found.cubin) {
    ++counts_.memory_hits;
    co_return found;
  }
  const auto read = [&] { return disk_.read(key); };
  std::optional<std::string> cubin = co_await offload(disk_threads_, read);
  if (!cubin) co_return found;
  ++counts_.disk_hits;
  co_return remember(key, std::move(*cubin), "disk");
}

Task<KernelCache::Found> KernelCache::get(const Key& key, const std::string& source,
                                          const std::string& arch) {
  if (memory_.find(key.text())) co_return co_await lookup(key);
  std::shared_ptr<Flight>& slot = flights_[key.text()];
  const bool is_first = slot == nullptr;
  if (is_first) slot = std::make_shared<Flight>(io_);
  const std::shared_ptr<Flight> flight = slot;
  if (is_first) {
    try {
      flight->found = co_await produce(key, source, arch);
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
  if (!is_first && found.cubin) {
    ++counts_.memory_hits;
    found.tier = "memory";
  }
  co_return found;
}

Task<KernelCache::Found> KernelCache::produce(const Key& key, const std::string& source,
                                              const std::string& arch) {
  Found found = co_await lookup(key);
  if (found.cubin) co_return found;
  const std::optional<Descriptor> held = co_await claim(key);
  // Whoever had the claim before may have made the entry.
  found = co_await lookup(key);
  if (found.cubin) co_return found;

  Compiler::Output output = co_await compiler_.compile(source, arch);
  ++counts_.compiles;
  const Key true_key = kernel_key(source, arch, output.library_identity);
  const auto write = [&] { return disk_.write(true_key, output.cubin); };
  if (co_await offload(disk_threads_, write)) asio::post(disk_threads_, [this] { disk_.trim(); });
  const Found compiled = remember(true_key, std::move(output.cubin), "miss");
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

KernelCache::Found KernelCache::remember(const Key& key, std::string cubin, std::string_view tier) {
  auto shared = std::make_shared<const std::string>(std::move(cubin));
  memory_.insert(key.text(), shared, std::ssize(*shared));
  return {std::move(shared), tier};
}

}  // namespace permuted
