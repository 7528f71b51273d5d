#include "server/workers/device_worker.hpp"

#include <cstring>
#include <list>

#include "client/cuda/loaded_kernel.hpp"
#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/device_name.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/gpu/gpu.hpp"
#include "server/gpu/inventory.hpp"
#include "server/gpu/timing_job.hpp"
#include "server/workers/job_loop.hpp"

namespace permuted {
namespace {

// The main process has checked the size.
template <class Handle>
Handle as_handle(const std::string& bytes) {
  Handle handle{};
  std::memcpy(&handle, bytes.data(), std::min(sizeof handle, bytes.size()));
  return handle;
}

// The caller's memory, for the time of one request.
class IpcView {
 public:
  IpcView(std::string_view field, const v1::ExecuteRequest::IpcBuffer& buffer, const Span& span) {
    try {
      memory_.emplace(as_handle<CUipcMemHandle>(buffer.handle()));
    } catch (const Error& error) {
      reject("{}.handle: {}; it must be a live allocation of another process on this device", field,
             error.what());
    }
    check_within_buffer(field, span, buffer.offset(), memory_->bytes());
    pointer_ = memory_->address() + buffer.offset();
  }

  [[nodiscard]] void* pointer() const { return as_pointer(pointer_); }

 private:
  std::optional<DeviceBuffer> memory_;
  CUdeviceptr pointer_ = 0;
};

Owned<CUevent> open_event(const std::string& handle) {
  CUevent event = nullptr;
  if (!handle.empty() &&
      driver().cuIpcOpenEventHandle(&event, as_handle<CUipcEventHandle>(handle)) != CUDA_SUCCESS) {
    reject("ipc.ready_event: it cannot be opened; it must be a live interprocess event");
  }
  return {event, driver().cuEventDestroy};
}

// One handle opened twice gives one address, so overlap within an allocation is seen.
void execute_ipc(const Work& work, const v1::ExecuteRequest& request, const Launcher& launch) {
  Addresses addresses;
  std::list<IpcView> views;
  for (const OperandId id : work.operands()) {
    const auto [field, buffer] = buffer_in(request, work.view(id));
    addresses.set(id, views.emplace_back(field, buffer, work.view(id).span).pointer());
  }
  work.check(addresses);
  const Owned<CUevent> ready = open_event(request.ipc().ready_event());
  if (ready) check(driver().cuStreamWaitEvent(nullptr, ready.get(), 0), "wait for the ready event");
  launch(addresses, nullptr);
  check(driver().cuStreamSynchronize(nullptr), "run the kernel");
}

void execute(const internal::Job::Execute& job, int device, internal::Result& result) {
  const v1::ExecuteRequest& request = job.request();
  Work work = prepare_execute(request);
  const LoadedKernel kernel(job.kernel(), device);
  const Launcher launch = [&](const Addresses& addresses, CUstream stream) {
    // The kernel was chosen before the real addresses were known.
    work.take_alignment(addresses);
    if (work.problem() != nullptr && shares_pool(*work.problem(), addresses))
      return copy_within_pool(canonicalize(*work.problem()), addresses, device, stream);
    kernel.launch(kernel.bind(form_of(work)), addresses, stream);
  };
  if (request.has_ipc()) return execute_ipc(work, request, launch);
  run_on_mirrors(request_in(request), work, inline_addresses(work, request, *result.mutable_data()),
                 OperandSet().set(), {.queue = {device}}, launch);
}

}  // namespace

void run_device_worker(const std::string& uuid) {
  std::optional<int> device;
  serve_jobs([&](const internal::Job& job, internal::Result& result) {
    if (job.has_list_devices()) {
      *result.mutable_inventory() = take_inventory();
      return;
    }
    try {
      if (!device) {
        const int ordinal = DeviceName(uuid).pick(take_inventory()).value().ordinal;
        use_device(ordinal);
        device = ordinal;
      }
      if (job.has_execute()) execute(job.execute(), *device, result);
      if (job.has_time()) *result.mutable_timings() = time_kernels(job.time(), *device);
    } catch (const std::exception&) {
      result.clear_data();
      // After a sticky error every call fails, and only a new process gets a working context.
      result.set_worker_is_spoiled(!device ||
                                   driver().cuStreamSynchronize(nullptr) != CUDA_SUCCESS);
      throw;
    }
  });
}

}  // namespace permuted
