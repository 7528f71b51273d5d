#include "server/remote_cache/remote_store.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <boost/asio/ip/host_name.hpp>

#include "core/base/integers.hpp"
#include "server/remote_cache/valkey.hpp"

namespace permuted {
namespace {

using Kind = ValkeyReply::Kind;

constexpr std::size_t kMaxPayloadBytes = ValkeyConnection::kMaxReplyBytes - kKiB;
// Kernels expire, since each release and each NVRTC has its own, and old kernels should not
// pile up. Tuning records never expire: they took GPU time, and stay valid across releases and
// NVRTC versions.
constexpr std::chrono::seconds kKernelLifetime = std::chrono::days(30);
constexpr int kRenewalsInALease = 4;

}  // namespace

struct RemoteStore::Renewal {
  std::string name;
  asio::steady_timer timer;
  bool has_ended = false;
};

// This only signals the end. The Renewal is owned and freed by the task in keep_lease.
void RemoteStore::EndRenewal::operator()(Renewal* renewal) const {
  renewal->has_ended = true;
  renewal->timer.cancel();
}

RemoteStore::RemoteStore(asio::io_context& io, asio::thread_pool& threads,
                         const RemoteSettings& settings)
    : io_(io), threads_(threads), settings_(settings) {
  if (!settings.server) return;
  valkey_ = std::make_unique<Valkey>(io, settings);
  prefix_ = "permuted:" + Key(sign(settings.secret, "fleet")).text().substr(0, 8);
}

RemoteStore::~RemoteStore() = default;

std::string RemoteStore::name_of(std::string_view folder, const Key& key) const {
  return fmt::format("{}:{}:{}", prefix_, folder, key.text());
}

Task<RemoteStore::Read> RemoteStore::read(EntryKind kind, const Key& key) {
  Read found;
  if (!valkey_) co_return found;
  const std::string name = name_of(folder_name(kind), key);
  Task<ValkeyReply> call = valkey_->call({"GET", name});
  const ValkeyReply reply = co_await std::move(call);
  found.was_answered = reply.kind != Kind::kError;
  if (reply.kind != Kind::kValue) co_return found;
  const auto check = [&] { return decode_signed_entry(key, reply.text, settings_.secret); };
  found.payload = co_await offload(threads_, check);
  if (!found.payload && rejected_++ == 0)
    spdlog::warn("ignoring {} in the remote cache, since it is damaged or forged", name);
  co_return found;
}

Task<bool> RemoteStore::write(EntryKind kind, const Key& key, std::string_view payload) {
  if (!valkey_ || payload.size() > kMaxPayloadBytes) co_return false;
  const auto prepare = [&] {
    ValkeyCommand command{"SET", name_of(folder_name(kind), key),
                          encode_signed_entry(key, payload, settings_.secret)};
    if (kind == EntryKind::kKernel)
      command.insert(command.end(), {"EX", std::to_string(kKernelLifetime.count())});
    return command;
  };
  Task<ValkeyReply> call = valkey_->call(co_await offload(threads_, prepare));
  const ValkeyReply reply = co_await std::move(call);
  co_return reply.kind == Kind::kValue;
}

Task<std::optional<RemoteStore::Lease>> RemoteStore::try_lease(const Key& key) {
  std::optional<Lease> lease = Lease();
  if (!valkey_) co_return lease;
  const std::string name = name_of("lease", key);
  // The lease's value names the host and process, only so that an operator can see who holds it.
  Task<ValkeyReply> call =
      valkey_->call({"SET", name, fmt::format("{} {}", asio::ip::host_name(), getpid()), "NX", "PX",
                     std::to_string(settings_.lease_time.count())});
  const ValkeyReply reply = co_await std::move(call);
  if (reply.kind == Kind::kNil) lease.reset();
  if (reply.kind == Kind::kValue) {
    auto renewal = std::make_unique<Renewal>(Renewal{name, asio::steady_timer(io_)});
    lease = Lease(renewal.get());
    start_detached(io_, keep_lease(std::move(renewal)));
  }
  co_return lease;
}

// A lease only avoids duplicate compiles; correctness does not depend on it. If our lease has
// expired, these commands may renew or delete another host's, which at worst costs a compile. So
// they need no Lua script to check the owner, which some servers would forbid.
Task<void> RemoteStore::keep_lease(std::unique_ptr<Renewal> renewal) {
  while (!renewal->has_ended) {
    boost::system::error_code cancelled;
    renewal->timer.expires_after(settings_.lease_time / kRenewalsInALease);
    co_await renewal->timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
    if (renewal->has_ended) break;
    Task<ValkeyReply> renew =
        valkey_->call({"PEXPIRE", renewal->name, std::to_string(settings_.lease_time.count())});
    co_await std::move(renew);
  }
  Task<ValkeyReply> give_back = valkey_->call({"DEL", renewal->name});
  co_await std::move(give_back);
}

Task<void> RemoteStore::ping() {
  if (!valkey_) co_return;
  Task<ValkeyReply> call = valkey_->call(ValkeyCommand(1, "PING"));
  co_await std::move(call);
}

RemoteStore::Figures RemoteStore::figures() const {
  if (!valkey_) return {};
  return {to_string(*settings_.server), valkey_->fault(), valkey_->failures(), rejected_};
}

}  // namespace permuted
