#pragma once

#include "jit/cache/entry.hpp"
#include "server/base/async.hpp"
#include "server/remote_cache/remote_settings.hpp"

namespace permuted {

class Valkey;

// Signed entries in a Valkey or Redis that many hosts share. Any fault is a miss. With no server it
// holds nothing. For the I/O thread.
//
// Names are "permuted:FLEET:kernels:KEY", with "tuning" or "lease" for the other two kinds. FLEET
// follows from the secret, so hosts with different ones can share a server and never meet.
class RemoteStore {
 public:
  struct Renewal;
  struct EndRenewal {
    void operator()(Renewal* renewal) const;
  };
  // Renewed for as long as it lives, and then given back. It runs out if this process dies.
  using Lease = std::unique_ptr<Renewal, EndRenewal>;

  struct Read {
    std::optional<std::string> payload;
    bool was_answered = false;  // Else the server may hold an entry all the same.
  };

  struct Figures {
    std::string address;  // Empty if there is no server.
    std::string fault;
    std::uint64_t failures = 0;
    std::uint64_t rejected = 0;  // Entries with a wrong signature.
  };

  // `threads` sign and check.
  RemoteStore(asio::io_context& io, asio::thread_pool& threads, const RemoteSettings& settings);
  ~RemoteStore();
  RemoteStore(const RemoteStore&) = delete;
  RemoteStore& operator=(const RemoteStore&) = delete;

  Task<Read> read(EntryKind kind, const Key& key);
  Task<bool> write(EntryKind kind, const Key& key, std::string_view payload);

  // The right to make the kernel for a key, among all hosts. Nothing if another has it. When the
  // server cannot say, all get one, which is null.
  Task<std::optional<Lease>> try_lease(const Key& key);

  // Brings the fault in figures() up to date.
  Task<void> ping();
  [[nodiscard]] Figures figures() const;

 private:
  [[nodiscard]] std::string name_of(std::string_view folder, const Key& key) const;
  Task<void> keep_lease(std::unique_ptr<Renewal> renewal);

  asio::io_context& io_;
  asio::thread_pool& threads_;
  RemoteSettings settings_;
  std::unique_ptr<Valkey> valkey_;  // Null with no server.
  std::string prefix_;
  std::uint64_t rejected_ = 0;
};

}  // namespace permuted
