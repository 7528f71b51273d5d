// The method Execute.
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/cpu/host_quantize.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "proto/wire/lists.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/gpu/quantize_data.hpp"
#include "server/service/service.hpp"

namespace permuted {
namespace {

// JSON holds the result twice: as bytes, and as base64, which takes four bytes for three.
void reserve_result(Int bytes, const Caller& caller) {
  const Int text_bytes = caller.wants_json && bytes > kMiB ? ceil_div(bytes, 3) * 4 : 0;
  caller.buffers->raise_to(caller.buffers->bytes() + bytes + text_bytes);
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
  return request.has_quantization() ? execute_quantization(request, caller)
                                    : execute_permutation(request, caller);
}

Task<v1::ExecuteResponse> Service::execute_permutation(v1::ExecuteRequest& request,
                                                       const Caller& caller) {
  if (request.has_ipc()) caller.require_owner("Execute by CUDA IPC");
  const auto prepare = [&] {
    return analyse(prepare_execute(request, settings_.traffic.inline_bytes), Tier::kClass, false);
  };
  Analysis analysis;
  if (is_quick_to_analyse(request.problem())) {
    analysis = prepare();
  } else {
    analysis = co_await offload(check_threads_, prepare);
  }
  const Problem& problem = analysis.problem;
  if (!request.has_ipc()) reserve_result(problem.destination().span.bytes(), caller);
  const std::optional<DeviceInfo> device = co_await device_for(request.device());
  if (request.has_ipc() && !device)
    fail(Code::kFailedPrecondition, "device: CUDA IPC needs a GPU, but this would run on the CPU");

  v1::ExecuteResponse response;
  assign(response.mutable_result_shape(), problem.result_shape);
  response.set_device(device ? name_of(*device) : "cpu");
  if (!request.has_ipc()) response.set_destination_offset(-problem.destination().span.begin);
  if (device && problem.elements() > 0) {
    Target target{parse_architecture(device->arch), device->model};
    target = co_await compilable(std::move(target));
    const KernelProvider::Provided provided = co_await provider_.provide(analysis.demand, target);
    v1::Kernel kernel;
    write_kernel(*provided.design, *provided.found.compiled, true, kernel);
    *response.mutable_destination() = co_await work_on_gpu(*device, std::move(kernel), request);
    response.set_cache(std::string(provided.found.tier));
  } else if (!request.has_ipc() && problem.destination().span.bytes() > 0) {
    // Even with no page to move, a pool of them is still there.
    const std::function<std::string(const ProgressSink&)> copy = [&](const ProgressSink& sink) {
      std::string result;
      host_copy(problem, inline_pointers(problem, request.inline_data(), result), sink);
      return result;
    };
    *response.mutable_destination() = co_await work_on_cpu(copy, caller);
  }
  co_return response;
}

Task<v1::ExecuteResponse> Service::execute_quantization(v1::ExecuteRequest& request,
                                                        const Caller& caller) {
  const auto prepare = [&] {
    return std::optional(analyse(prepare_quantize(request, settings_.traffic.inline_bytes)));
  };
  const std::optional<QuantizeAnalysis> analysis = co_await offload(check_threads_, prepare);
  const QuantizeProblem& problem = analysis->problem;
  PartOffsets offsets;
  reserve_result(lay_out_parts(problem, true, offsets), caller);
  const std::optional<DeviceInfo> device = co_await device_for(request.device());

  v1::ExecuteResponse response;
  describe_parts(problem, response);
  response.set_device(device ? name_of(*device) : "cpu");
  if (problem.writes_nothing()) co_return response;
  if (device) {
    const v1::GetQuantizeKernelRequest no_options;
    const Architecture architecture = parse_architecture(device->arch);
    v1::GetQuantizeKernelResponse provided;
    co_await provide_quantizing(no_options, analysis->variant, architecture, provided);
    *response.mutable_destination() = co_await work_on_gpu(*device, provided.kernel(), request);
    response.set_cache(provided.cache());
  } else {
    const std::function<std::string(const ProgressSink&)> work = [&](const ProgressSink& sink) {
      std::string result;
      run_on_host(problem, inline_pointers(problem, request, result), sink);
      return result;
    };
    *response.mutable_destination() = co_await work_on_cpu(work, caller);
  }
  co_return response;
}

Task<std::string> Service::work_on_cpu(const std::function<std::string(const ProgressSink&)>& work,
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
    return work(end_if_due);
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
