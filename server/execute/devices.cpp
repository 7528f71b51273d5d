#include "server/execute/devices.hpp"

#include <permuted/error.hpp>

namespace permuted {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryProbeAfter = 30s;

}  // namespace

Devices::Devices(asio::io_context& io, asio::thread_pool& background)
    : io_(io),
      background_(background),
      prober_(io, background,
              {.role = "device", .arguments = {"device"}, .max_waiting = 4096, .time_limit = 60s}) {
}

Task<Devices::Inventory> Devices::inventory() {
  if (!inventory_.devices.empty() || std::chrono::steady_clock::now() < probe_again_)
    co_return inventory_;
  internal::Job job;
  job.mutable_list_devices();
  Inventory found;
  try {
    const internal::Result result = co_await prober_.run(std::move(job));
    for (const v1::GetStatusResponse::Device& device : result.devices()) {
      found.devices.push_back({static_cast<int>(found.devices.size()), device.model(),
                               device.uuid(), device.arch(), device.memory_bytes()});
    }
    if (found.devices.empty()) found.why_none = "the driver shows no GPU";
  } catch (const Error& error) {
    // Only the driver's own word may send "auto" to the CPU, not a worker that was killed.
    if (error.code() != Code::kFailedPrecondition) throw;
    found.why_none = error.what();
  }
  prober_.dismiss_idle();
  probe_again_ = std::chrono::steady_clock::now() + kRetryProbeAfter;
  inventory_ = found;
  co_return found;
}

Task<std::optional<DeviceInfo>> Devices::pick(DeviceName name) {
  if (name.is_cpu()) co_return std::nullopt;
  const Inventory found = co_await inventory();
  co_return name.pick(found.devices, found.why_none);
}

Task<internal::Result> Devices::run(const DeviceInfo& device, internal::Job job) {
  const WorkerPool::Settings settings{.role = name_of(device),
                                      .arguments = {"device", device.uuid},
                                      .max_waiting = 256,
                                      .time_limit = 300s};
  return pools_.try_emplace(settings.role, io_, background_, settings)
      .first->second.run(std::move(job));
}

std::vector<std::pair<std::string, pid_t>> Devices::workers() const {
  std::vector<std::pair<std::string, pid_t>> found;
  for (const auto& [name, pool] : pools_) {
    for (const pid_t pid : pool.pids()) found.emplace_back(name, pid);
  }
  return found;
}

}  // namespace permuted
