#include "server/rpc/service.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "client/wire.hpp"
#include "core/error.hpp"
#include "core/host_copy.hpp"
#include "server/execute/host_data.hpp"
#include "server/rpc/explanation.hpp"
#include "server/rpc/programs.hpp"
#include "server/rpc/tensor_maps.hpp"
#include "server/rpc/tuner.hpp"

namespace permuted {
namespace {

constexpr std::size_t kQuickThreads = 4;
constexpr std::size_t kBulkThreads = 2;
constexpr std::size_t kMaxModelBytes = 256;

std::filesystem::path folder_in(const std::filesystem::path& directory, std::string_view name) {
  return directory.empty() ? directory : directory / name;
}

void require_owner(Caller caller, std::string_view what) {
  if (!caller.is_owner)
    fail(Code::kPermissionDenied, "{} is only for the daemon's owner, on its Unix socket", what);
}

}  // namespace

Service::Service(asio::io_context& io, const DaemonSettings& settings,
                 std::function<void()> on_stop)
    : io_(io),
      settings_(settings),
      on_stop_(std::move(on_stop)),
      directory_fault_(prepare_cache_directory(settings.cache_directory)),
      cache_directory_(directory_fault_.empty() ? settings.cache_directory : ""),
      quick_threads_(kQuickThreads),
      bulk_threads_(kBulkThreads),
      compiler_(io, quick_threads_, settings.compile_limits),
      cache_(io, quick_threads_, compiler_, folder_in(cache_directory_, "kernels"),
             settings.memory_cache_bytes, settings.disk_cache_bytes),
      provider_(quick_threads_, compiler_, cache_, folder_in(cache_directory_, "tuning")),
      devices_(io, bulk_threads_) {
  if (!directory_fault_.empty()) spdlog::warn("caching in memory only: {}", directory_fault_);
}

Task<Target> Service::target_of(const std::string& arch, const std::string& gpu_model,
                                const std::string& strategy, std::string_view fallback) {
  if (gpu_model.size() > kMaxModelBytes)
    reject("gpu_model: {} bytes is over the limit of {}", gpu_model.size(), kMaxModelBytes);
  Target target{.gpu_model = gpu_model, .strategy = parse_strategy(strategy)};
  if (!arch.empty()) {
    target.architecture = parse_architecture(arch);
    co_return target;
  }
  const Devices::Inventory inventory = co_await devices_.inventory();
  if (!inventory.devices.empty()) {
    target.architecture = parse_architecture(inventory.devices[0].arch);
    if (gpu_model.empty()) target.gpu_model = inventory.devices[0].model;
  } else if (!fallback.empty()) {
    target.architecture = parse_architecture(fallback);
  } else {
    reject("arch: name one, such as sm_90, since the daemon has no GPU to take it from ({})",
           inventory.why_none);
  }
  co_return target;
}

Task<v1::GetKernelResponse> Service::get_kernel(v1::GetKernelRequest& request, Caller /*caller*/) {
  if (request.recipe_version() != 0 && request.recipe_version() != kRecipeVersion) {
    fail(Code::kUnimplemented, "recipe_version: {} is unknown; this daemon has version {}",
         request.recipe_version(), kRecipeVersion);
  }
  const Problem problem = lower(from_wire(request.problem()));
  const Target target =
      co_await target_of(request.arch(), request.gpu_model(), request.strategy(), "");
  v1::GetKernelResponse response;
  assign(response.mutable_result_shape(), problem.result_shape);
  if (problem.elements() == 0) {
    response.set_strategy("none");
    co_return response;
  }
  const Canonical canonical = canonicalize(problem);
  const ProblemClass facts = classify(canonical, target.strategy.has_value());
  const KernelProvider::Provided provided = co_await provider_.provide(facts, target);
  const KernelProvider::Blueprint& blueprint = *provided.blueprint;
  write_kernel(provided, !request.omit_cubin(), *response.mutable_kernel());
  *response.mutable_launch() = to_wire(bind_problem(blueprint.recipe, canonical));
  response.set_cache(std::string(provided.found.tier));
  response.set_strategy(std::string(to_string(blueprint.strategy)));
  response.set_tuned(blueprint.is_tuned);
  if (request.include_source()) response.set_source(blueprint.compilation.source());
  co_return response;
}

Task<v1::LookupKernelResponse> Service::lookup_kernel(v1::LookupKernelRequest& request,
                                                      Caller /*caller*/) {
  const Key key = Key::parse(request.key());
  const KernelCache::Found found = co_await cache_.lookup(key);
  if (!found.compiled) fail(Code::kNotFound, "key: {} is not in the cache", key.text());
  v1::LookupKernelResponse response;
  response.set_cubin(found.compiled->cubin());
  response.set_cache(std::string(found.tier));
  co_return response;
}

Task<v1::ExecuteResponse> Service::execute(v1::ExecuteRequest& request, Caller caller) {
  if (request.has_ipc()) require_owner(caller, "Execute by CUDA IPC");
  const Problem problem = prepare_execute(request);
  const DeviceName name(request.device());
  const std::optional<DeviceInfo> device = co_await devices_.pick(name);
  if (request.has_ipc() && !device)
    fail(Code::kFailedPrecondition, "device: CUDA IPC needs a GPU, but this would run on the CPU");

  v1::ExecuteResponse response;
  assign(response.mutable_result_shape(), problem.result_shape);
  response.set_device(device ? name_of(*device) : "cpu");
  if (!request.has_ipc()) response.set_destination_offset(-problem.destination.span.begin);
  if (problem.elements() == 0) {
    // With no page to move, a pool of them is still there.
    if (!request.has_ipc() && problem.destination.span.bytes() > 0)
      inline_pointers(problem, request.inline_data(), *response.mutable_destination());
    co_return response;
  }
  if (device) {
    co_await execute_on_gpu(problem, *device, request, response);
  } else {
    const std::function<void()> copy = [&] {
      host_copy(problem,
                inline_pointers(problem, request.inline_data(), *response.mutable_destination()));
    };
    co_await run_on(bulk_threads_, copy);
  }
  co_return response;
}

Task<void> Service::execute_on_gpu(const Problem& problem, const DeviceInfo& device,
                                   v1::ExecuteRequest& request, v1::ExecuteResponse& response) {
  const Target target{parse_architecture(device.arch), device.model, std::nullopt};
  const ProblemClass facts = classify(canonicalize(problem));
  const KernelProvider::Provided provided = co_await provider_.provide(facts, target);
  internal::Job job;
  write_kernel(provided, true, *job.mutable_execute()->mutable_kernel());
  *job.mutable_execute()->mutable_request() = std::move(request);
  internal::Result result = co_await devices_.run(device, std::move(job));
  response.set_destination(std::move(*result.mutable_data()));
  response.set_cache(std::string(provided.found.tier));
}

Task<v1::ExplainResponse> Service::explain(v1::ExplainRequest& request, Caller /*caller*/) {
  const Problem problem = lower(from_wire(request.problem()));
  const Target target =
      co_await target_of(request.arch(), request.gpu_model(), request.strategy(), "sm_90");
  const auto describe = [&] {
    v1::ExplainResponse response;
    assign(response.mutable_result_shape(), problem.result_shape);
    response.set_arch(target.architecture.name);
    if (problem.elements() == 0) {
      response.set_strategy("none");
      response.add_plan("the tensor is empty, so nothing is launched");
      return response;
    }
    const Canonical canonical = canonicalize(problem);
    const ProblemClass facts = classify(canonical, target.strategy.has_value());
    write_explanation(canonical, provider_.choose(facts, target), target, response);
    return response;
  };
  co_return co_await offload(quick_threads_, describe);
}

Task<v1::TuneResponse> Service::tune(v1::TuneRequest& request, Caller /*caller*/) {
  return run_tuning(request, io_, quick_threads_, provider_, devices_);
}

Task<v1::PlanTensorMapResponse> Service::plan_tensor_map(v1::PlanTensorMapRequest& request,
                                                         Caller /*caller*/) {
  co_return answer_tensor_map(request);
}

Task<v1::CompileResponse> Service::compile(v1::CompileRequest& request, Caller caller) {
  require_owner(caller, "Compile");
  const std::string none;
  const Target target = co_await target_of(request.arch(), none, none, none);
  co_return co_await compile_program(request, target.architecture.name, quick_threads_, compiler_,
                                     cache_);
}

Task<v1::GetStatusResponse> Service::get_status(v1::GetStatusRequest& /*request*/,
                                                Caller /*caller*/) {
  v1::GetStatusResponse response;
  response.set_version(PERMUTED_VERSION);
  response.set_pid(getpid());
  response.set_requests(requests_);
  for (const Address& address : settings_.addresses) response.add_addresses(to_string(address));
  try {
    const Compiler::Library* library = co_await compiler_.library();
    response.set_nvrtc(library->description);
  } catch (const Error& error) {
    response.set_nvrtc_fault(error.what());
  }
  const Devices::Inventory inventory = co_await devices_.inventory();
  response.set_device_fault(inventory.why_none);
  for (const DeviceInfo& device : inventory.devices) *response.add_devices() = to_wire(device);

  std::vector<std::pair<std::string, pid_t>> workers = devices_.workers();
  std::ranges::copy(compiler_.workers(), std::back_inserter(workers));
  for (const auto& [role, pid] : workers) {
    v1::GetStatusResponse::Worker& worker = *response.add_workers();
    worker.set_role(role);
    worker.set_pid(pid);
  }
  v1::GetStatusResponse::Cache& cache = *response.mutable_cache();
  cache.set_directory(cache_directory_);
  cache.set_disk_fault(directory_fault_.empty() ? cache_.disk_fault() : directory_fault_);
  cache.set_memory_entries(cache_.memory().size());
  cache.set_memory_bytes(cache_.memory().bytes());
  cache.set_memory_hits(cache_.counts().memory_hits);
  cache.set_disk_hits(cache_.counts().disk_hits);
  cache.set_compiles(cache_.counts().compiles);
  co_return response;
}

Task<v1::StopResponse> Service::stop(v1::StopRequest& /*request*/, Caller caller) {
  require_owner(caller, "Stop");
  on_stop_();
  co_return v1::StopResponse();
}

}  // namespace permuted
