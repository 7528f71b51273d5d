#include "server/service/service.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "jit/explanation.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/kernel_config.hpp"
#include "proto/wire/launch.hpp"
#include "server/gpu/inventory.hpp"
#include "server/kernels/tuner.hpp"
#include "server/service/programs.hpp"
#include "server/service/tensor_maps.hpp"

namespace permuted {
namespace {

constexpr std::size_t kQuickThreads = 4;
constexpr std::size_t kCheckThreads = 4;
constexpr std::size_t kBulkThreads = 2;
constexpr std::size_t kCpuThreads = 2;
constexpr std::size_t kMaxModelBytes = 256;

bool is_read_only(const std::filesystem::path& directory) {
  return access(directory.c_str(), W_OK) != 0 && (errno == EROFS || errno == EACCES);
}

void write_figures(const Service::Figures& figures, v1::GetStatusResponse& status) {
  const auto uptime = std::chrono::system_clock::now() - figures.started;
  status.set_uptime_seconds(std::max<Int>(0, uptime / std::chrono::seconds(1)));
  for (const WorkerPool::Figures& pool : figures.pools) {
    status.set_worker_restarts(status.worker_restarts() + pool.restarts);
    for (const pid_t pid : pool.pids) {
      v1::GetStatusResponse::Worker& worker = *status.add_workers();
      worker.set_role(pool.role);
      worker.set_pid(pid);
    }
  }
  v1::GetStatusResponse::Cache& cache = *status.mutable_cache();
  cache.set_disk_fault(as_utf8(figures.cache.disk_fault));
  cache.set_memory_entries(figures.cache.memory_entries);
  cache.set_memory_bytes(figures.cache.memory_bytes);
  cache.set_memory_hits(figures.cache.memory_hits);
  cache.set_disk_hits(figures.cache.disk_hits);
  cache.set_remote_hits(figures.cache.remote_hits);
  cache.set_compiles(figures.cache.compiles);
  cache.set_remote(figures.remote.address);
  cache.set_remote_fault(figures.remote.fault);
}

}  // namespace

void Caller::require_owner(std::string_view what) const {
  if (!is_owner)
    fail(Code::kPermissionDenied, "{} is only for the daemon's owner, on its Unix socket", what);
}

Service::Service(asio::io_context& io, const DaemonSettings& settings,
                 std::function<void()> on_stop)
    : io_(io),
      settings_(settings),
      on_stop_(std::move(on_stop)),
      directory_fault_(prepare_cache_directory(settings.cache_directory)),
      cache_directory_(directory_fault_.empty() ? settings.cache_directory : ""),
      is_read_only_(is_read_only(cache_directory_)),
      quick_threads_(kQuickThreads),
      check_threads_(kCheckThreads),
      bulk_threads_(kBulkThreads),
      cpu_threads_(kCpuThreads),
      header_thread_(1),
      compiler_(io, quick_threads_, settings.compile_limits),
      remote_(io, quick_threads_, settings.remote),
      cache_(io, quick_threads_, compiler_, remote_, cache_directory_, settings.memory_cache_bytes,
             settings.disk_cache_bytes),
      tuning_(quick_threads_, remote_, cache_directory_),
      provider_(quick_threads_, compiler_, cache_, tuning_, settings.tuning_refresh),
      devices_(io, bulk_threads_, settings.device_limits) {
  if (!directory_fault_.empty())
    spdlog::warn("going on without a disk cache: {}", directory_fault_);
  // So that a wrong address or password shows in the log at once.
  start_detached(io, remote_.ping());
}

Task<Target> Service::target_of(const std::string& arch, const std::string& gpu_model,
                                const v1::Card& card, const std::string& strategy,
                                std::string_view fallback) {
  if (gpu_model.size() > kMaxModelBytes)
    reject("gpu_model: {} bytes is over the limit of {}", gpu_model.size(), kMaxModelBytes);
  Target target{.gpu_model = gpu_model, .strategy = parse_strategy(strategy)};
  if (!arch.empty()) {
    target.architecture = with_card(parse_architecture(arch), from_wire(card));
    co_return target;
  }
  const internal::Inventory inventory = co_await devices_.inventory();
  if (!inventory.devices().empty()) {
    const v1::GetStatusResponse::Device& first = inventory.devices(0);
    target.architecture = with_card(parse_architecture(first.arch()), from_wire(first.card()));
    if (gpu_model.empty()) target.gpu_model = first.model();
  } else if (!fallback.empty()) {
    target.architecture = parse_architecture(fallback);
  } else {
    reject("arch: name one, such as sm_90, since the daemon has no GPU to take it from ({})",
           inventory.why_none());
  }
  target.architecture = with_card(target.architecture, from_wire(card));
  co_return target;
}

Task<Target> Service::compilable(Target target) {
  const Compiler::Library* nvrtc = co_await compiler_.library_for(target.architecture.name);
  target.architecture.name =
      name_to_compile_for(target.architecture, *nvrtc, !target.gpu_model.empty());
  co_return target;
}

Task<v1::GetKernelResponse> Service::get_kernel(v1::GetKernelRequest& request,
                                                const Caller& /*caller*/) {
  const auto work = [&] { return analyse(request); };
  const Analysis analysis = co_await analyse_somewhere(request, work, check_threads_);
  co_return co_await answer(request, analysis);
}

Task<v1::GetKernelResponse> Service::answer(const v1::GetKernelRequest& request,
                                            const Analysis& analysis) {
  Target target = co_await target_of(request.arch(), request.gpu_model(), request.card(),
                                     request.strategy(), "");
  v1::GetKernelResponse response = start_kernel_response(analysis.work);
  if (analysis.work.is_empty()) co_return response;
  target = co_await compilable(std::move(target));
  const KernelProvider::Provided provided =
      co_await provider_.provide(analysis.spec, target, !request.only_if_cached());
  if (request.store()) co_await store_everywhere(provided.design->key, *provided.found.compiled);
  finish_kernel_response(request, analysis.form, *provided.design, *provided.found.compiled,
                         response);
  response.set_cache(std::string(provided.found.tier));
  co_return response;
}

// It is GetKernel, with other messages.
Task<v1::GetQuantizeKernelResponse> Service::get_quantize_kernel(
    v1::GetQuantizeKernelRequest& request, const Caller& /*caller*/) {
  v1::GetKernelRequest general;
  *general.mutable_quantization() = request.quantization();
  *general.mutable_alignments() = request.alignments();
  general.set_dequantizes(request.dequantizes());
  general.set_arch(request.arch());
  general.set_include_source(request.include_source());
  general.set_store(request.store());
  const auto work = [&] { return analyse(general); };
  const Analysis analysis = co_await offload(check_threads_, work);
  v1::GetKernelResponse answered = co_await answer(general, analysis);

  v1::GetQuantizeKernelResponse response;
  write_parts(*analysis.work.quantize_problem(), {}, *response.mutable_parts());
  if (!answered.has_kernel()) co_return response;
  const KernelConfig config = from_wire(answered.kernel().recipe());
  write_passes(analysis.work, config, bind(config, analysis.form), response);
  (*response.mutable_kernel() = std::move(*answered.mutable_kernel())).clear_recipe();
  response.set_cache(answered.cache());
  response.set_source(answered.source());
  co_return response;
}

Task<void> Service::store_everywhere(const Key& key, const internal::Compiled& compiled) {
  const KernelCache::Stored stored = co_await cache_.store(key, compiled);
  if (!stored.is_on_disk) {
    fail(Code::kFailedPrecondition, "a kernel is not on the disk: {}",
         directory_fault_.empty() ? cache_.figures().disk_fault : directory_fault_);
  }
  if (settings_.remote.server && !stored.is_shared)
    fail(Code::kFailedPrecondition, "a kernel is not shared: {}", remote_.figures().fault);
}

Task<bool> Service::can_serve_kernels() {
  try {
    co_await compiler_.libraries();
  } catch (const Error&) {
    co_return false;
  }
  co_return true;
}

Task<v1::LookupKernelResponse> Service::lookup_kernel(v1::LookupKernelRequest& request,
                                                      const Caller& caller) {
  const Key key = Key::parse(request.key());
  const KernelCache::Found found = co_await cache_.lookup(key);
  if (!found.compiled) fail(Code::kNotFound, "key: {} is not in the cache", key.text());
  if (found.compiled->is_users()) caller.require_owner("The cubin of a user's source");
  v1::LookupKernelResponse response;
  response.set_cubin(found.compiled->cubin());
  response.set_cache(std::string(found.tier));
  co_return response;
}

Task<v1::ExplainResponse> Service::explain(v1::ExplainRequest& request, const Caller& /*caller*/) {
  const auto work = [&] { return analyse(request); };
  const Analysis analysis = co_await analyse_somewhere(request, work, check_threads_);
  const Target target = co_await target_of(request.arch(), request.gpu_model(), request.card(),
                                           request.strategy(), "sm_90");
  v1::ExplainResponse response = start_explanation(analysis.work, target);
  if (analysis.work.is_empty()) co_return response;
  const ChosenPlan chosen = co_await provider_.choose(analysis.spec, target);
  const std::function<void()> describe = [&] {
    write_explanation(std::get<Canonical>(analysis.form), chosen, target, response);
  };
  co_await run_on(check_threads_, describe);
  co_return response;
}

Task<v1::TuneResponse> Service::tune(v1::TuneRequest& request, const Caller& /*caller*/) {
  return run_tuning(request, io_, check_threads_, provider_, devices_);
}

Task<v1::PlanTensorMapResponse> Service::plan_tensor_map(v1::PlanTensorMapRequest& request,
                                                         const Caller& /*caller*/) {
  const auto answer = [&] { return answer_tensor_map(request); };
  co_return co_await offload(check_threads_, answer);
}

Task<v1::CompileResponse> Service::compile(v1::CompileRequest& request, const Caller& caller) {
  caller.require_owner("Compile");
  const std::string none;
  Target target =
      co_await target_of(request.arch(), none, v1::Card::default_instance(), none, none);
  target = co_await compilable(std::move(target));
  co_return co_await compile_program(request, target.architecture.name, header_thread_, compiler_,
                                     cache_, *caller.buffers);
}

Task<v1::GetStatusResponse> Service::get_status(v1::GetStatusRequest& /*request*/,
                                                const Caller& /*caller*/) {
  v1::GetStatusResponse response;
  response.set_version(PERMUTED_VERSION);
  response.set_pid(getpid());
  response.set_requests(requests_);
  for (const Address& address : settings_.addresses)
    response.add_addresses(as_utf8(to_string(address)));
  std::vector<Compiler::Library> nvrtc;
  try {
    const Compilers loaded = co_await compiler_.libraries();
    nvrtc.assign(loaded.begin(), loaded.end());
  } catch (const Error& error) {
    response.set_nvrtc_fault(error.what());
  }
  internal::Inventory inventory;
  try {
    inventory = co_await devices_.inventory();
  } catch (const Error& error) {
    inventory.set_why_none(error.what());
  }
  write_health(inventory, nvrtc, response);
  co_await remote_.ping();
  write_figures(figures(), response);
  response.mutable_cache()->set_directory(as_utf8(cache_directory_.string()));
  response.mutable_cache()->set_is_read_only(is_read_only_);
  response.mutable_cache()->set_disk_limit_bytes(settings_.disk_cache_bytes);
  co_return response;
}

Service::Figures Service::figures() {
  Figures all{cache_.figures(), remote_.figures(), devices_.figures(), started_};
  if (!directory_fault_.empty() || is_read_only_) all.cache.disk_fault = directory_fault_;
  std::ranges::move(compiler_.figures(), std::back_inserter(all.pools));
  return all;
}

Task<v1::StopResponse> Service::stop(v1::StopRequest& /*request*/, const Caller& caller) {
  caller.require_owner("Stop");
  on_stop_();
  co_return v1::StopResponse();
}

}  // namespace permuted
