// Whether ten times the entries slow a start or a hit. Each figure is for the two caches in turn.
#include <fmt/format.h>

#include "bench/timing.hpp"
#include "jit/cache/disk_store.hpp"
#include "tests/support/daemon.hpp"

namespace permuted {
namespace {

// The default limit holds about as many real kernels as the larger one.
constexpr std::array<Int, 2> kEntries{10'000, 100'000};
constexpr int kStarts = 40;
constexpr int kHits = 5000;

Key key_number(Int number) { return Key(sign("", std::to_string(number))); }

class FilledCache {
 public:
  explicit FilledCache(Int entries) : entries_(entries) {
    internal::Compiled compiled;
    compiled.set_cubin(std::string(2000, 'x'));
    DiskStore store(daemon_.directory() + "/cache", EntryKind::kKernel, kGiB);
    for (Int i = 0; i < entries; ++i) store.write(key_number(i), compiled.SerializeAsString());
  }

  // With the first request's answer.
  double time_start() {
    return microseconds([this] {
      daemon_.restart();
      look_up(0, "disk");
    });
  }

  double time_hit(int round, std::string_view tier) {
    return microseconds([&] { look_up(1 + round * (entries_ - 1) / kHits, tier); });
  }

  void fill_memory() const {
    for (Int i = 0; i < entries_; ++i) look_up(i, "");
  }

 private:
  void look_up(Int number, std::string_view tier) const {
    v1::LookupKernelRequest request;
    request.set_key(key_number(number).text());
    const std::string found = daemon_.channel().lookup_kernel(request).cache();
    if (!tier.empty() && found != tier) throw std::runtime_error("it was found in " + found);
  }

  Int entries_;
  test::Daemon daemon_;
};

void run() {
  std::array<FilledCache, 2> caches{FilledCache(kEntries[0]), FilledCache(kEntries[1])};
  const auto compare = [&](std::string_view what, int rounds, const auto& time) {
    std::array<std::vector<double>, 2> times;
    for (int i = 0; i < 2 * rounds; ++i) times.at(i % 2).push_back(time(caches.at(i % 2), i / 2));
    fmt::print("{:<12}{:>10.1f} us with {} entries{:>10.1f} us with {}   ratio {:.2f}\n", what,
               median(times[0]), kEntries[0], median(times[1]), kEntries[1],
               median(times[1]) / median(times[0]));
  };
  compare("start", kStarts, [](FilledCache& cache, int) { return cache.time_start(); });
  compare("disk hit", kHits, [](FilledCache& cache, int i) { return cache.time_hit(i, "disk"); });
  for (const FilledCache& cache : caches) cache.fill_memory();
  compare("memory hit", kHits,
          [](FilledCache& cache, int i) { return cache.time_hit(i, "memory"); });
}

}  // namespace
}  // namespace permuted

int main() try { permuted::run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "cache_scale: %s\n", error.what());
  return 1;
}
