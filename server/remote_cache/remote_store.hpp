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
// is derived from the secret, so hosts with different secrets can share a server without seeing
// each other's entries.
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
    bool was_answered = false;  // If false, the server may have an entry that we did not get.
  };

  struct Figures {
    std::string address;  // Empty if there is no server.
    std::string fault;
    std::uint64_t failures = 0;
    std::uint64_t rejected = 0;  // Entries with a wrong signature.
  };

  // Signatures are made and checked on `threads`.
  RemoteStore(asio::io_context& io, asio::thread_pool& threads, const RemoteSettings& settings);
  ~RemoteStore();
  RemoteStore(const RemoteStore&) = delete;
  RemoteStore& operator=(const RemoteStore&) = delete;

  Task<Read> read(EntryKind kind, const Key& key);
  Task<bool> write(EntryKind kind, const Key& key, std::string_view payload);

  // Claims the sole right, among all hosts, to compile the kernel for a key. Returns nothing if
  // another host has it. If the server cannot answer, every caller succeeds and gets a null Lease.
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
