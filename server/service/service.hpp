#pragma once

#include <atomic>

#include "core/cpu/host_copy.hpp"
#include "server/base/traffic.hpp"
#include "server/kernels/kernel_provider.hpp"
#include "server/service/analysis.hpp"
#include "server/service/settings.hpp"
#include "server/workers/devices.hpp"

namespace permuted {

// Who sent a request.
struct Caller {
  bool is_owner = false;  // The daemon's own user, on a Unix socket.
  bool wants_json = false;
  std::shared_ptr<Reservation> buffers;  // It lasts until both the work and the reply have ended.
  // For Execute: set once nobody waits for the result. Any thread may read it.
  std::shared_ptr<std::atomic<bool>> has_left;

  // `what` names the method in the refusal.
  void require_owner(std::string_view what) const;
};

// The methods of KernelService, knowing nothing of HTTP. For the I/O thread. It must last as long
// as the process, since work on its threads refers to it.
class Service {
 public:
  struct Figures {
    KernelCache::Figures cache;
    RemoteStore::Figures remote;
    std::vector<WorkerPool::Figures> pools;
    std::chrono::system_clock::time_point started;
  };

  // `on_stop` is called when the owner asks the daemon to stop.
  Service(asio::io_context& io, const DaemonSettings& settings, std::function<void()> on_stop);

  Task<v1::GetKernelResponse> get_kernel(v1::GetKernelRequest& request, const Caller& caller);
  Task<v1::GetQuantizeKernelResponse> get_quantize_kernel(v1::GetQuantizeKernelRequest& request,
                                                          const Caller& caller);
  Task<v1::LookupKernelResponse> lookup_kernel(v1::LookupKernelRequest& request,
                                               const Caller& caller);
  Task<v1::ExecuteResponse> execute(v1::ExecuteRequest& request, const Caller& caller);
  Task<v1::ExplainResponse> explain(v1::ExplainRequest& request, const Caller& caller);
  Task<v1::TuneResponse> tune(v1::TuneRequest& request, const Caller& caller);
  Task<v1::PlanTensorMapResponse> plan_tensor_map(v1::PlanTensorMapRequest& request,
                                                  const Caller& caller);
  Task<v1::CompileResponse> compile(v1::CompileRequest& request, const Caller& caller);
  Task<v1::GetStatusResponse> get_status(v1::GetStatusRequest& request, const Caller& caller);
  Task<v1::StopResponse> stop(v1::StopRequest& request, const Caller& caller);

  // For encoding and decoding large messages. Each kind of long work has its own threads, so that a
  // cache hit never waits behind any, and none waits behind another.
  asio::thread_pool& bulk_threads() { return bulk_threads_; }

  // Even a hit needs NVRTC, whose build is part of each key.
  Task<bool> can_serve_kernels();

  void count_request() { ++requests_; }
  [[nodiscard]] Figures figures();

 private:
  // With no architecture it takes the first GPU's, and with no GPU either `fallback`, if there is
  // one.
  Task<Target> target_of(const std::string& arch, const std::string& gpu_model,
                         const v1::Card& card, const std::string& strategy,
                         std::string_view fallback);
  // The same target, under a name that NVRTC knows.
  Task<Target> compilable(Target target);
  // Nothing means the CPU.
  Task<std::optional<DeviceInfo>> device_for(const std::string& name);
  // For a request that has been analysed.
  Task<v1::GetKernelResponse> answer(const v1::GetKernelRequest& request, const Analysis& analysis);
  Task<void> store_everywhere(const Key& key, const internal::Compiled& compiled);

  // These are in execute.cpp. Both return the destination.
  Task<std::string> work_on_cpu(const Work& work, const v1::ExecuteRequest& request,
                                const Caller& caller);
  Task<std::string> work_on_gpu(const DeviceInfo& device, v1::Kernel kernel,
                                v1::ExecuteRequest& request);

  asio::io_context& io_;
  const DaemonSettings& settings_;
  std::function<void()> on_stop_;
  std::string directory_fault_;
  std::filesystem::path cache_directory_;  // Empty if it cannot be used.
  bool is_read_only_;                      // From the start, so it is meant, and no fault.
  asio::thread_pool quick_threads_;        // Planning and the disk.
  asio::thread_pool check_threads_;        // Checking requests that may take long.
  asio::thread_pool bulk_threads_;
  asio::thread_pool cpu_threads_;  // Each Execute on the CPU starts from one, and uses all cores.
  // Gathers the headers of users' sources. Their size is known only afterwards, so it takes one at
  // a time.
  asio::thread_pool header_thread_;
  Compiler compiler_;
  RemoteStore remote_;
  KernelCache cache_;
  TuningStore tuning_;
  KernelProvider provider_;
  Devices devices_;
  std::uint64_t requests_ = 0;
  std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
};

}  // namespace permuted
