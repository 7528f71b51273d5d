#include "server/workers/devices.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryProbeAfter = 30s;

}  // namespace

Devices::Devices(asio::io_context& io, asio::thread_pool& background, const PoolLimits& limits)
    : io_(io),
      background_(background),
      limits_(limits),
      probing_(io, 1),
      prober_(io, background,
              {.role = "device",
               .arguments = {"device"},
               .limits = {.time = limits.time},
               .time_flag = "--device-timeout"}) {}

bool Devices::is_inventory_current() const {
  return !inventory_.devices().empty() || std::chrono::steady_clock::now() < probe_again_;
}

// A worker that dies fails the call: only the driver's own word may send "auto" to the CPU.
Task<internal::Inventory> Devices::inventory() {
  if (is_inventory_current()) co_return inventory_;
  const Semaphore::Permit only_one = co_await probing_.acquire();
  if (is_inventory_current()) co_return inventory_;
  internal::Job job;
  job.mutable_list_devices();
  const internal::Result result = co_await prober_.run(std::move(job));
  prober_.dismiss_idle();
  probe_again_ = std::chrono::steady_clock::now() + kRetryProbeAfter;
  inventory_ = result.inventory();
  co_return inventory_;
}

Task<std::optional<DeviceInfo>> Devices::pick(DeviceName name) {
  if (name.is_cpu()) co_return std::nullopt;
  const internal::Inventory found = co_await inventory();
  co_return name.pick(found);
}

Task<internal::Result> Devices::run(const DeviceInfo& device, internal::Job job) {
  const WorkerPool::Settings settings{.role = name_of(device),
                                      .arguments = {"device", device.uuid},
                                      .limits = limits_,
                                      .waiting_flag = "--max-waiting-executes",
                                      .time_flag = "--device-timeout"};
  return pools_.try_emplace(settings.role, io_, background_, settings)
      .first->second.run(std::move(job));
}

std::vector<WorkerPool::Figures> Devices::figures() {
  std::vector<WorkerPool::Figures> all;
  all.reserve(pools_.size());
  for (auto& [name, pool] : pools_) all.push_back(pool.figures());
  return all;
}

}  // namespace permuted
