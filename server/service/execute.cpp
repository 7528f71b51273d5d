// The method Execute.
#include <permuted/host.hpp>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/work/placement.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/lists.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/service/service.hpp"

namespace permuted {
namespace {

// JSON holds the result twice: as bytes, and as base64, which takes four bytes for three.
void reserve_result(Int bytes, const Caller& caller) {
  const Int text_bytes = caller.wants_json && bytes > kMiB ? ceil_div(bytes, 3) * 4 : 0;
  caller.buffers->raise_to(caller.buffers->bytes() + bytes + text_bytes);
}

v1::ExecuteResponse describe_result(const Work& work, const Placement& written) {
  v1::ExecuteResponse response;
  if (const Problem* problem = work.problem()) {
    assign(response.mutable_result_shape(), problem->result_shape);
    response.set_destination_offset(written.offsets[kDestination]);
  } else {
    write_parts(*work.quantize_problem(), written.offsets, *response.mutable_parts());
  }
  return response;
}

}  // namespace

Task<std::optional<DeviceInfo>> Service::device_for(const std::string& name) {
  const DeviceName parsed(name);
  std::optional<DeviceInfo> device = co_await devices_.pick(parsed);
  if (!device || !parsed.is_auto()) co_return device;
  const Compiler::Library* nvrtc = co_await compiler_.library_for(device->arch);
  if (!can_compile_for_gpu(device->arch, *nvrtc)) device.reset();
  co_return device;
}

Task<v1::ExecuteResponse> Service::execute(v1::ExecuteRequest& request, const Caller& caller) {
  if (request.has_ipc()) caller.require_owner("Execute by CUDA IPC");
  const auto prepare = [&] {
    return analyse(prepare_execute(request, settings_.traffic.inline_bytes), Tier::kClass, false);
  };
  const Analysis analysis = co_await analyse_somewhere(request, prepare, check_threads_);
  const Work& work = analysis.work;
  const Placement written = request.has_ipc() ? Placement() : lay_out(work, true);
  reserve_result(written.bytes, caller);
  // For the way to the worker, and now and then a compile.
  constexpr double kStartSeconds = 0.01;
  std::optional<DeviceInfo> device;
  if (request.has_ipc() || !DeviceName(request.device()).is_auto() ||
      gains_from_gpu(work, host_threads(), kStartSeconds))
    device = co_await device_for(request.device());
  if (request.has_ipc() && !device)
    fail(Code::kFailedPrecondition, "device: CUDA IPC needs a GPU, but this would run on the CPU");

  v1::ExecuteResponse response = describe_result(work, written);
  response.set_device(device ? name_of(*device) : "cpu");
  if (device && !work.is_empty()) {
    Target target{parse_architecture(device->arch), device->model};
    target = co_await compilable(std::move(target));
    const KernelProvider::Provided provided = co_await provider_.provide(analysis.spec, target);
    v1::Kernel kernel;
    write_kernel(*provided.design, *provided.found.compiled, true, kernel);
    *response.mutable_destination() = co_await work_on_gpu(*device, std::move(kernel), request);
    response.set_cache(std::string(provided.found.tier));
  } else if (written.bytes > 0) {
    // Even with no page to move, a pool of them is still there.
    *response.mutable_destination() = co_await work_on_cpu(work, request, caller);
  }
  co_return response;
}

Task<std::string> Service::work_on_cpu(const Work& work, const v1::ExecuteRequest& request,
                                       const Caller& caller) {
  const std::chrono::milliseconds time_limit = settings_.device_limits.time;
  const auto timed = [&] {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    const auto end_if_due = [&](Int /*bytes*/) {
      if (caller.has_left && *caller.has_left) fail(Code::kUnavailable, "the caller has left");
      if (std::chrono::steady_clock::now() > deadline) {
        fail(Code::kDeadlineExceeded, "the CPU took over its limit of {} (--device-timeout)",
             format_seconds(time_limit));
      }
    };
    end_if_due(0);
    std::string result;
    work.run_on_host(inline_addresses(work, request, result), end_if_due);
    return result;
  };
  co_return co_await offload(cpu_threads_, timed);
}

Task<std::string> Service::work_on_gpu(const DeviceInfo& device, v1::Kernel kernel,
                                       v1::ExecuteRequest& request) {
  internal::Job job;
  *job.mutable_execute()->mutable_kernel() = std::move(kernel);
  *job.mutable_execute()->mutable_request() = std::move(request);
  internal::Result result = co_await devices_.run(device, std::move(job));
  co_return std::move(*result.mutable_data());
}

}  // namespace permuted
