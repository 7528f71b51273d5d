#include "server/remote_cache/valkey.hpp"

#include <spdlog/spdlog.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace permuted {
namespace {

constexpr int kMaxConnections = 8;
constexpr int kFailuresBeforeRest = 3;

// These three tasks may outlive a caller that timed out, so they own their arguments.
// NOLINTBEGIN(performance-unnecessary-value-param)
Task<bool> owned_connect(std::shared_ptr<ValkeyConnection> connection, Address address) {
  co_await connection->connect(address);
  co_return true;
}

Task<bool> owned_log_in(std::shared_ptr<ValkeyConnection> connection, RemoteServer server) {
  co_await connection->log_in(server);
  co_return true;
}

Task<ValkeyReply> owned_exchange(std::shared_ptr<ValkeyConnection> connection,
                                 ValkeyCommand command) {
  co_return co_await connection->exchange(command);
}
// NOLINTEND(performance-unnecessary-value-param)

// After a failover the address leads to another server, but only for new connections.
bool is_from_replica(const ValkeyReply& reply) {
  return reply.kind == ValkeyReply::Kind::kError &&
         (reply.text.starts_with("READONLY") || reply.text.starts_with("MASTERDOWN"));
}

template <class T>
Task<T> in_time(ValkeyConnection& connection, std::chrono::milliseconds time, const char* flag,
                Task<T> task) {
  std::optional<T> result = co_await within(time, std::move(task));
  if (result) co_return std::move(*result);
  connection.close();
  fail(Code::kDeadlineExceeded, "it did not answer within {} ({})", format_seconds(time), flag);
}

}  // namespace

Valkey::Valkey(asio::io_context& io, RemoteSettings settings)
    : io_(io), settings_(std::move(settings)), connections_(io, kMaxConnections) {}

Task<ValkeyReply> Valkey::call(ValkeyCommand command) {
  ValkeyReply failed;
  if (is_resting_) co_return failed;
  const Semaphore::Permit permit = co_await connections_.acquire();
  if (is_resting_) co_return failed;
  ValkeyReply reply = co_await attempt(command);
  if (failures_in_a_row_ >= kFailuresBeforeRest && !std::exchange(is_resting_, true))
    start_detached(io_, rest());
  co_return reply;
}

Task<ValkeyReply> Valkey::attempt(const ValkeyCommand& command) {
  ValkeyReply reply;
  try {
    reply = co_await exchange(command);
    failures_in_a_row_ = 0;
    if (reply.kind == ValkeyReply::Kind::kError) {
      note_fault(fmt::format("it refused {}: {}", command[0], in_quotes(reply.text)), command[0]);
    } else if (!fault_.empty() && (refused_verb_.empty() || refused_verb_ == command[0])) {
      spdlog::info("the remote cache at {} works again", to_string(*settings_.server));
      fault_.clear();
    }
  } catch (const boost::system::system_error& error) {
    ++failures_in_a_row_;
    note_fault(error.code().message(), "");
  } catch (const std::exception& exception) {
    ++failures_in_a_row_;
    note_fault(exception.what(), "");
  }
  co_return reply;
}

Task<ValkeyReply> Valkey::exchange(const ValkeyCommand& command) {
  if (!idle_.empty()) {
    Connection kept = std::move(idle_.back());
    idle_.pop_back();
    try {
      ValkeyReply reply = co_await exchange_on(std::move(kept), command);
      if (!is_from_replica(reply)) co_return reply;
    } catch (const boost::system::system_error&) {
      // The server has restarted, or has dropped idle connections. Neither is a fault.
      idle_.clear();
    }
  }
  Connection fresh = co_await connect();
  co_return co_await exchange_on(std::move(fresh), command);
}

Task<ValkeyReply> Valkey::exchange_on(Connection connection, const ValkeyCommand& command) {
  Task<ValkeyReply> task = owned_exchange(connection, command);
  ValkeyReply reply =
      co_await in_time(*connection, settings_.operation_time, "--remote-timeout", std::move(task));
  if (is_from_replica(reply)) {
    idle_.clear();
  } else {
    idle_.push_back(std::move(connection));
  }
  co_return reply;
}

Task<Valkey::Connection> Valkey::connect() {
  auto connection = std::make_shared<ValkeyConnection>(io_);
  Task<bool> connecting = owned_connect(connection, settings_.server->address);
  co_await in_time(*connection, settings_.connect_time, "--remote-connect-timeout",
                   std::move(connecting));
  Task<bool> logging_in = owned_log_in(connection, *settings_.server);
  co_await in_time(*connection, settings_.operation_time, "--remote-timeout",
                   std::move(logging_in));
  co_return connection;
}

Task<void> Valkey::rest() {
  const ValkeyCommand ping(1, "PING");
  idle_.clear();
  while (failures_in_a_row_ >= kFailuresBeforeRest) {
    co_await sleep_for(settings_.rest_time);
    co_await attempt(ping);
  }
  is_resting_ = false;
}

void Valkey::note_fault(std::string what, std::string refused_verb) {
  ++failures_;
  if (fault_.empty())
    spdlog::warn("going on without the remote cache at {}: {}", to_string(*settings_.server), what);
  fault_ = std::move(what);
  refused_verb_ = std::move(refused_verb);
}

}  // namespace permuted
