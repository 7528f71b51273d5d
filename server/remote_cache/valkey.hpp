#pragma once

#include "server/remote_cache/valkey_connection.hpp"

namespace permuted {

// A Valkey or Redis that may be slow, gone or full. No call throws, and each ends in time. A fault
// is one warning, however many calls meet it. For the I/O thread.
//
// After three failures in a row it is left to rest: calls fail at once, and it is tried now and
// then in the background.
class Valkey {
 public:
  // The settings must name a server.
  Valkey(asio::io_context& io, RemoteSettings settings);

  // A failure is a reply of the kind kError.
  Task<ValkeyReply> call(ValkeyCommand command);

  // Empty while all is well.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] std::uint64_t failures() const { return failures_; }

 private:
  using Connection = std::shared_ptr<ValkeyConnection>;

  Task<ValkeyReply> attempt(const ValkeyCommand& command);
  Task<ValkeyReply> exchange(const ValkeyCommand& command);
  Task<ValkeyReply> exchange_on(Connection connection, const ValkeyCommand& command);
  Task<Connection> connect();
  Task<void> rest();
  void note_fault(std::string what, std::string refused_verb);

  asio::io_context& io_;
  RemoteSettings settings_;
  Semaphore connections_;
  std::vector<Connection> idle_;
  int failures_in_a_row_ = 0;
  std::uint64_t failures_ = 0;
  bool is_resting_ = false;
  std::string fault_;
  // The command that the server refused. A full server still answers GET, so a successful GET must
  // not clear that fault.
  std::string refused_verb_;
};

}  // namespace permuted
