#pragma once

#include <map>

#include "server/cache/disk_store.hpp"
#include "server/cache/lru.hpp"
#include "server/compile/compiler.hpp"

namespace permuted {

// Cubins from memory, from disk or from the compiler, with one compile for each key however many
// requests or daemons ask. For the I/O thread.
class KernelCache {
 public:
  struct Found {
    std::shared_ptr<const internal::Compiled> compiled;  // Null if there is none.
    std::string_view tier;  // "memory", "disk", or "miss" if it was compiled.
  };
  struct Counts {
    std::uint64_t memory_hits = 0;
    std::uint64_t disk_hits = 0;
    std::uint64_t compiles = 0;
  };

  KernelCache(asio::io_context& io, asio::thread_pool& disk_threads, Compiler& compiler,
              const std::filesystem::path& directory, Int memory_bytes, Int disk_bytes);

  // Never compiles.
  Task<Found> lookup(const Key& key);

  // `key` must be the kernel_key of the rest. Finds nothing only if NVRTC was replaced since the
  // key was made: make it again. Of several callers at once, one sees the miss and the others a
  // hit.
  Task<Found> get(const Key& key, const internal::Compilation& compilation);

  [[nodiscard]] std::string disk_fault() const { return disk_.fault(); }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] const Lru<internal::Compiled>& memory() const { return memory_; }

 private:
  // One caller's work on a key, which later ones wait for.
  struct Flight {
    explicit Flight(asio::io_context& io) : landed(io) {}
    Condition landed;
    Found found;
    std::exception_ptr failure;
  };

  Task<Found> produce(const Key& key, const internal::Compilation& compilation);
  Task<std::optional<Descriptor>> claim(const Key& key);
  Found remember(const Key& key, internal::Compiled compiled, std::string_view tier);

  asio::io_context& io_;
  asio::thread_pool& disk_threads_;
  Compiler& compiler_;
  Lru<internal::Compiled> memory_;
  DiskStore disk_;
  std::map<std::string, std::shared_ptr<Flight>> flights_;
  Counts counts_;
};

}  // namespace permuted
