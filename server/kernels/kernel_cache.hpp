#pragma once

#include <map>

#include "jit/cache/disk_store.hpp"
#include "server/kernels/lru.hpp"
#include "server/remote_cache/remote_store.hpp"
#include "server/workers/compiler.hpp"

namespace permuted {

// Cubins from memory, from disk, from the remote cache or from the compiler, with one compile for
// each key however many requests, daemons or hosts ask. For the I/O thread.
class KernelCache {
 public:
  struct Found {
    std::shared_ptr<const internal::Compiled> compiled;  // Null if there is none.
    std::string_view tier;  // "memory", "disk", "remote", or "miss" if it was compiled.
  };
  struct Stored {
    bool is_on_disk;
    bool is_shared;
  };
  struct Figures {
    std::uint64_t memory_hits = 0;
    std::uint64_t disk_hits = 0;
    std::uint64_t remote_hits = 0;
    std::uint64_t compiles = 0;
    double compile_seconds = 0;
    Int memory_entries = 0;
    Int memory_bytes = 0;
    std::uint64_t disk_rejected = 0;
    std::string disk_fault;
  };

  KernelCache(asio::io_context& io, asio::thread_pool& disk_threads, Compiler& compiler,
              RemoteStore& remote, const std::filesystem::path& cache_directory, Int memory_bytes,
              Int disk_bytes);

  // Never compiles.
  Task<Found> lookup(const Key& key);

  // `key` must be the kernel_key of `compilation`. Finds nothing only if NVRTC was replaced since
  // the key was made; the caller must then make a new key. Of several concurrent callers, one sees
  // the miss and the others a hit.
  Task<Found> get(const Key& key, const internal::Compilation& compilation);

  // Writes the cubin to the remote cache, and to the disk unless it is already there.
  Task<Stored> store(const Key& key, const internal::Compiled& compiled);

  [[nodiscard]] Figures figures() const;

 private:
  // One caller's work on a key, which later ones wait for.
  struct Flight {
    explicit Flight(asio::io_context& io) : landed(io) {}
    Condition landed;
    Found found;
    std::exception_ptr failure;
  };

  // The right to compile a key, among the daemons on this directory and among all hosts.
  struct Claim {
    Descriptor on_disk;
    RemoteStore::Lease lease;
  };

  Task<Found> produce(const Key& key, const internal::Compilation& compilation);
  Task<std::optional<Claim>> try_claim(const Key& key);
  Task<Found> compile(WorkerPool::Turn turn, const Key& key,
                      const internal::Compilation& compilation);
  Task<bool> keep_on_disk(const Key& key, const std::string& payload, bool is_private);
  Found remember(const Key& key, internal::Compiled compiled, std::string_view tier);

  asio::io_context& io_;
  asio::thread_pool& disk_threads_;
  Compiler& compiler_;
  RemoteStore& remote_;
  Lru<internal::Compiled> memory_;
  DiskStore disk_;
  std::map<std::string, std::shared_ptr<Flight>> flights_;
  Figures counts_;
};

}  // namespace permuted
