#include "server/http/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <fstream>

#include "core/base/error.hpp"

namespace permuted {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;
using Families = std::vector<MetricFamily>;

// From a memory hit to a long Tune.
const prometheus::Histogram::BucketBoundaries kLatencyBuckets{
    0.00005, 0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60};

// A family whose values are read at each scrape. It has one label, or none.
class Sampled {
 public:
  Sampled(Families& families, std::string name, std::string help, std::string label = "")
      : family_(families.emplace_back()), label_(std::move(label)) {
    family_.type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    family_.name = std::move(name);
    family_.help = std::move(help);
  }

  template <class Number>
  Sampled& add(Number value, const std::string& label_value = "") {
    prometheus::ClientMetric& metric = family_.metric.emplace_back();
    if (!label_.empty()) metric.label.push_back({label_, label_value});
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    return *this;
  }

 private:
  MetricFamily& family_;
  std::string label_;
};

void sample_cache(Families& all, const KernelCache::Figures& cache,
                  const RemoteStore::Figures& remote) {
  Sampled(all, "permuted_cache_hits_total", "Kernels found, by where.", "tier")
      .add(cache.memory_hits, "memory")
      .add(cache.disk_hits, "disk")
      .add(cache.remote_hits, "remote");
  Sampled(all, "permuted_compiles_total", "Kernels compiled.").add(cache.compiles);
  Sampled(all, "permuted_compile_seconds_total", "Time spent on them.").add(cache.compile_seconds);
  Sampled(all, "permuted_cache_memory_entries", "Kernels in memory.").add(cache.memory_entries);
  Sampled(all, "permuted_cache_memory_bytes", "Their size.").add(cache.memory_bytes);
  Sampled(all, "permuted_cache_rejected_total",
          "Reads that met a damaged, untrusted or forged entry.", "tier")
      .add(cache.disk_rejected, "disk")
      .add(remote.rejected, "remote");
  Sampled(all, "permuted_cache_faulty", "Whether a tier is failing now.", "tier")
      .add(!cache.disk_fault.empty(), "disk")
      .add(!remote.fault.empty(), "remote");
  Sampled(all, "permuted_remote_failures_total", "Operations on the remote cache that failed.")
      .add(remote.failures);
}

void sample_pools(Families& all, const std::vector<WorkerPool::Figures>& pools) {
  const auto sample = [&](const char* name, const char* help, auto value_of) {
    Sampled family(all, name, help, "pool");
    for (const WorkerPool::Figures& pool : pools)
      family.add(std::invoke(value_of, pool), pool.role);
  };
  sample("permuted_workers", "Worker processes.",
         [](const WorkerPool::Figures& pool) { return pool.pids.size(); });
  sample("permuted_jobs_running", "Jobs that have a worker.", &WorkerPool::Figures::running);
  sample("permuted_queue_depth", "Jobs that wait for one.", &WorkerPool::Figures::waiting);
  sample("permuted_worker_restarts_total", "Workers that died, hung or met a sticky CUDA error.",
         &WorkerPool::Figures::restarts);
}

void sample_process(Families& all, const Traffic& traffic, double start_seconds) {
  Sampled(all, "permuted_build_info", "Always 1.", "version").add(1, PERMUTED_VERSION);
  Sampled(all, "permuted_connections", "Open connections.").add(traffic.connections);
  Sampled(all, "permuted_requests_in_flight", "Calls whose work goes on.").add(traffic.calls);
  Sampled(all, "permuted_buffered_bytes", "Held for requests and replies.")
      .add(traffic.buffered_bytes);
  Sampled(all, "permuted_log_lines_dropped_total", "Lost because the log's reader was too slow.")
      .add(dropped_log_lines());
  Int pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  Sampled(all, "process_resident_memory_bytes", "Of the main process, without its workers.")
      .add(pages * sysconf(_SC_PAGESIZE));
  Sampled(all, "process_start_time_seconds", "Since 1970.").add(start_seconds);
}

}  // namespace

struct Metrics::Calls {
  struct Series {
    prometheus::Counter* successes;
    prometheus::Histogram* seconds;
  };

  // The registry finds a series by its labels, which is too slow for a cache hit.
  Series& of(std::string_view method) {
    if (const auto found = by_method.find(method); found != by_method.end()) return found->second;
    const std::string name(method);
    return by_method[name] = {&counts.Add({{"method", name}, {"code", "ok"}}),
                              &times.Add({{"method", name}}, kLatencyBuckets)};
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& counts = prometheus::BuildCounter()
                                                        .Name("permuted_requests_total")
                                                        .Help("Calls answered or refused.")
                                                        .Register(registry);
  prometheus::Family<prometheus::Histogram>& times =
      prometheus::BuildHistogram()
          .Name("permuted_request_duration_seconds")
          .Help("From a call's head to the start of its reply.")
          .Register(registry);
  std::map<std::string, Series, std::less<>> by_method;
};

Metrics::Metrics() : calls_(std::make_unique<Calls>()) {}
Metrics::~Metrics() = default;

void Metrics::expect(std::string_view method) { calls_->of(method); }

void Metrics::count(const CallRecord& call) {
  const Calls::Series& series = calls_->of(call.method);
  series.seconds->Observe(call.time.count());
  if (call.error == nullptr) return series.successes->Increment();
  calls_->counts
      .Add({{"method", std::string(call.method)},
            {"code", std::string(code_name(call.error->code()))}})
      .Increment();
}

std::string Metrics::render(const Service::Figures& figures, const Traffic& traffic) const {
  Families all = calls_->registry.Collect();
  sample_cache(all, figures.cache, figures.remote);
  sample_pools(all, figures.pools);
  sample_process(all, traffic,
                 std::chrono::duration<double>(figures.started.time_since_epoch()).count());
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace permuted
