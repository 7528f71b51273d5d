#include "client/transport/daemon_source.hpp"

#include <fmt/format.h>

#include <atomic>

#include "client/sources/local_source.hpp"
#include "client/transport/channel.hpp"

namespace permuted {
namespace {

// For the whole process, which may have a client for each GPU.
std::atomic<bool> has_told_of_fallback = false;

class DaemonSource : public KernelSource {
 public:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  DaemonSource(Channel channel, SharedSource local, Flag has_fallen_back)
      : channel_(std::move(channel)),
        local_(std::move(local)),
        has_fallen_back_(std::move(has_fallen_back)) {}

  [[nodiscard]] v1::GetKernelResponse get_kernel(
      const v1::GetKernelRequest& request) const override {
    return ask([&](const auto& source) { return source.get_kernel(request); });
  }
  [[nodiscard]] v1::ExplainResponse explain(const v1::ExplainRequest& request) const override {
    return ask([&](const auto& source) { return source.explain(request); });
  }
  [[nodiscard]] v1::CompileResponse compile(const v1::CompileRequest& request) const override {
    return ask([&](const auto& source) { return source.compile(request); });
  }
  [[nodiscard]] v1::GetStatusResponse get_status() const override {
    return ask([](const auto& source) { return source.get_status(); });
  }

  [[nodiscard]] SharedSource for_background() const override {
    try {
      if (!*has_fallen_back_)
        return std::make_shared<DaemonSource>(channel_.for_background(), local_->for_background(),
                                              has_fallen_back_);
    } catch (const NoPrivateDaemon& error) {
      fall_back(error);
    }
    return local_->for_background();
  }

 private:
  template <class Call>
  std::invoke_result_t<Call, const Channel&> ask(Call call) const {
    try {
      if (!*has_fallen_back_) return call(channel_);
    } catch (const NoPrivateDaemon& error) {
      fall_back(error);
    }
    return call(*local_);
  }

  void fall_back(const Error& cause) const {
    *has_fallen_back_ = true;
    if (has_told_of_fallback.exchange(true)) return;
    std::string_view text = cause.what();
    while (text.ends_with('\n')) text.remove_suffix(1);
    print_warning(
        fmt::format("compiling in this process, as with PERMUTED_SERVER=local: {}", text));
  }

  Channel channel_;
  SharedSource local_;
  Flag has_fallen_back_;
};

}  // namespace

SharedSource make_daemon_source(const ClientOptions& options) {
  return std::make_shared<DaemonSource>(Channel(options), make_local_source(options),
                                        std::make_shared<std::atomic<bool>>(false));
}

}  // namespace permuted
