#include "server/workers/device_worker.hpp"

#include "client/cuda/loaded_kernel.hpp"
#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/device_name.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/gpu/gpu.hpp"
#include "server/gpu/inventory.hpp"
#include "server/gpu/ipc_handles.hpp"
#include "server/gpu/timing_job.hpp"
#include "server/workers/job_loop.hpp"

namespace permuted {
namespace {

void execute_ipc(const Work& work, const v1::ExecuteRequest& request, IpcHandles& handles,
                 const Launcher& launch) {
  Addresses addresses;
  for (const OperandId id : work.operands()) {
    const auto [field, buffer] = buffer_in(request, work.view(id));
    const DeviceBuffer& memory = handles.memory(field, buffer.handle());
    check_within_buffer(field, work.view(id).span, buffer.offset(), memory.bytes());
    addresses.set(id, as_pointer(memory.address() + buffer.offset()));
  }
  work.check(addresses);
  if (const std::string& ready = request.ipc().ready_event(); !ready.empty())
    check(driver().cuStreamWaitEvent(nullptr, handles.event(ready), 0), "wait for the ready event");
  launch(addresses, nullptr);
  check(driver().cuStreamSynchronize(nullptr), "run the kernel");
}

void execute(const internal::Job::Execute& job, int device, IpcHandles& handles,
             internal::Result& result) {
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
  if (request.has_ipc()) return execute_ipc(work, request, handles, launch);
  run_on_mirrors(work, inline_addresses(work, request, *result.mutable_data()), OperandSet().set(),
                 {.queue = {device}}, launch);
}

}  // namespace

void run_device_worker(const std::string& uuid) {
  std::optional<int> device;
  IpcHandles handles;
  const auto close_old_handles = [&] {
    handles.close_unused_since(IpcHandles::Clock::now() - IpcHandles::kKeptTime);
    return !handles.empty();
  };
  const auto handle = [&](const internal::Job& job, internal::Result& result) {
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
      if (job.has_execute()) execute(job.execute(), *device, handles, result);
      if (job.has_time()) *result.mutable_timings() = time_kernels(job.time(), *device);
      const v1::ExecuteRequest& request = job.execute().request();
      if (request.has_ipc() && !request.ipc().keep_open()) handles.close_all();
    } catch (const std::exception&) {
      result.clear_data();
      // After a sticky error every call fails, and only a new process gets a working context.
      result.set_worker_is_spoiled(!device ||
                                   driver().cuStreamSynchronize(nullptr) != CUDA_SUCCESS);
      handles.close_all();
      throw;
    }
  };
  serve_jobs(handle, close_old_handles);
}

}  // namespace permuted
