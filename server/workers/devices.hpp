#pragma once

#include <map>

#include "server/gpu/device_name.hpp"
#include "server/workers/worker_pool.hpp"

namespace permuted {

// The GPUs as the main process sees them: through workers, since it never loads CUDA. For the I/O
// thread.
class Devices {
 public:
  // The limits are for each GPU.
  Devices(asio::io_context& io, asio::thread_pool& background, const PoolLimits& limits);

  // The first call asks a short-lived worker. Finding no GPU is believed only for a while.
  Task<internal::Inventory> inventory();

  // Nothing means the CPU.
  Task<std::optional<DeviceInfo>> pick(DeviceName name);

  // Starts the device's worker if it is not running. Jobs for one device run one at a time.
  Task<internal::Result> run(const DeviceInfo& device, internal::Job job);

  // Of each device that has had a job.
  [[nodiscard]] std::vector<WorkerPool::Figures> figures();

 private:
  [[nodiscard]] bool is_inventory_current() const;

  asio::io_context& io_;
  asio::thread_pool& background_;
  PoolLimits limits_;
  Semaphore probing_;
  WorkerPool prober_;
  internal::Inventory inventory_;
  std::chrono::steady_clock::time_point probe_again_;
  std::map<std::string, WorkerPool> pools_;  // By device name.
};

}  // namespace permuted
