#include "client/sources/local_source.hpp"

#include "client/cuda/driver.hpp"
#include "client/sources/compile_turn.hpp"
#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "jit/jit.hpp"
#include "proto/wire/card.hpp"

namespace permuted {
namespace {

// What a source and its copies for other threads share.
class LazyJit {
 public:
  explicit LazyJit(const ClientOptions& options)
      : settings_{.cache_directory = default_cache_directory(),
                  .nvrtc = nvrtc_search(nvrtc_setting(options.nvrtc)),
                  .warn = print_warning},
        cache_size_(environment("PERMUTED_CACHE_SIZE")),
        has_remote_cache_(!environment("PERMUTED_REMOTE_CACHE").empty()) {}

  Jit& get() {
    const std::lock_guard lock(mutex_);
    if (jit_) return *jit_;
    if (!cache_size_.empty())
      settings_.max_cache_bytes = parse_bytes("PERMUTED_CACHE_SIZE", cache_size_);
    if (has_remote_cache_)
      print_warning("the remote cache needs a daemon, so this process does not use it");
    return jit_.emplace(settings_);
  }

  // Only after get().
  [[nodiscard]] const Jit::Settings& settings() const { return settings_; }

 private:
  Jit::Settings settings_;
  std::string cache_size_;
  bool has_remote_cache_;
  std::mutex mutex_;
  std::optional<Jit> jit_;
};

// With no architecture, a request is for the first GPU, or else for `fallback`.
template <class Request>
Request with_target(Request request, std::string_view fallback = "") {
  if (!request.arch().empty()) return request;
  try {
    const DeviceInfo device = describe_device(0);
    request.set_arch(device.arch);
    if constexpr (requires { request.gpu_model(); }) {
      if (request.gpu_model().empty()) request.set_gpu_model(device.model);
      if (!request.has_card()) *request.mutable_card() = to_wire(device.card);
    }
  } catch (const Error& error) {
    if (fallback.empty())
      reject("arch: name one, such as sm_90, since there is no GPU to take it from ({})",
             error.what());
    request.set_arch(std::string(fallback));
  }
  return request;
}

void write_devices(v1::GetStatusResponse& status) {
  try {
    for (const DeviceInfo& info : list_devices()) {
      v1::GetStatusResponse::Device& device = *status.add_devices();
      device.set_arch(info.arch);
      device.set_model(info.model);
      *device.mutable_card() = to_wire(info.card);
    }
  } catch (const Error& error) {
    status.set_device_fault(as_utf8(error.what()));
  }
}

class LocalSource : public KernelSource {
 public:
  LocalSource(std::shared_ptr<LazyJit> jit, std::function<void()> while_waiting)
      : jit_(std::move(jit)), while_waiting_(std::move(while_waiting)) {
    CompileTurn::guard_exit();
  }

  [[nodiscard]] v1::GetKernelResponse get_kernel(
      const v1::GetKernelRequest& request) const override {
    const CompileTurn turn(while_waiting_);
    return jit_->get().get_kernel(with_target(request));
  }

  [[nodiscard]] v1::ExplainResponse explain(const v1::ExplainRequest& request) const override {
    const CompileTurn turn(while_waiting_);
    return jit_->get().explain(with_target(request, "sm_90"));
  }

  [[nodiscard]] v1::CompileResponse compile(const v1::CompileRequest& request) const override {
    const CompileTurn turn(while_waiting_);
    return jit_->get().compile(with_target(request));
  }

  [[nodiscard]] v1::GetStatusResponse get_status() const override {
    const CompileTurn turn(while_waiting_);
    Jit& jit = jit_->get();
    v1::GetStatusResponse status;
    status.set_version(PERMUTED_VERSION);
    write_devices(status);
    try {
      const std::string arch = status.devices().empty() ? "" : status.devices(0).arch();
      status.set_nvrtc(jit.nvrtc().for_architecture(arch).library().description());
    } catch (const Error& error) {
      status.set_nvrtc_fault(as_utf8(error.what()));
    }
    v1::GetStatusResponse::Cache& cache = *status.mutable_cache();
    cache.set_directory(as_utf8(jit_->settings().cache_directory.string()));
    cache.set_disk_limit_bytes(jit_->settings().max_cache_bytes);
    cache.set_disk_fault(as_utf8(jit.disk_fault()));
    return status;
  }

  [[nodiscard]] SharedSource for_background() const override {
    return std::make_shared<LocalSource>(jit_, nullptr);
  }

 private:
  std::shared_ptr<LazyJit> jit_;
  std::function<void()> while_waiting_;
};

}  // namespace

SharedSource make_local_source(const ClientOptions& options) {
  return std::make_shared<LocalSource>(std::make_shared<LazyJit>(options), options.while_waiting);
}

}  // namespace permuted
