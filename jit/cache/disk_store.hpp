#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <mutex>

#include "core/base/integers.hpp"
#include "jit/cache/entry.hpp"
#include "posix/posix.hpp"

namespace permuted {

constexpr Int kDefaultCacheBytes = 2 * kGiB;

// Whether a file of code may be used by `user`. Root's files count too, so that an image can come
// with a filled cache.
[[nodiscard]] bool is_trusted(const struct stat& status, uid_t user);

// Makes the directory if needed. Returns why it cannot be used, or an empty text if it can. Entries
// are code that will run on the GPU, so nobody else may be able to write there.
[[nodiscard]] std::string prepare_cache_directory(const std::filesystem::path& directory);

// Gives the same answer for a daemon that runs as `user`, without creating anything.
[[nodiscard]] std::string why_untrusted(const std::filesystem::path& directory, uid_t user);

// Entries in a directory, one file each, which other daemons may use at the same time.
// Safe from any thread. Calls block. A fault of the disk is a miss and one warning, never an error.
class DiskStore {
 public:
  struct File {
    std::filesystem::path path;  // Its name is a key, unless a write was cut short.
    std::filesystem::file_time_type used;
    Int bytes;
  };
  struct Inspected {
    std::optional<std::string> payload;
    std::string fault;  // Why there is no payload, if there is a file.
    // If false, another user or version may still be able to use the file.
    bool is_damaged = false;
  };

  // Is called with a message when the disk fails, from any thread.
  using Warn = std::function<void(const std::string& message)>;

  // An empty directory makes a store that holds nothing.
  DiskStore(const std::filesystem::path& cache_directory, EntryKind kind, Int max_bytes,
            Warn warn = {});

  [[nodiscard]] std::optional<std::string> read(const Key& key);
  // Others may read an entry, so that an image can come with a filled cache, unless it is private.
  bool write(const Key& key, std::string_view payload, bool is_private = false);
  // Writes the entry, unless a valid one is already there. Either way it counts as recently used.
  bool keep(const Key& key, std::string_view payload, bool is_private = false);

  // Reads an entry as a daemon that runs as `user` would. Unlike a read, it does not count as
  // a use.
  [[nodiscard]] Inspected inspect(const Key& key, uid_t user = geteuid()) const;
  // Lists only the files that a store made, since the directory may hold other things too. Throws
  // if the directory cannot be listed.
  [[nodiscard]] std::vector<File> files() const;

  // Reads that met a damaged or untrusted entry.
  [[nodiscard]] std::uint64_t rejected() const { return rejected_; }

  // Why the last write failed. Empty if it did not.
  [[nodiscard]] std::string fault() const;

  // footprint is the bytes that a payload counts against the limit. kept_of is the bytes that a
  // trim leaves in a store with this limit.
  static Int footprint(Int payload_bytes);
  static Int kept_of(Int max_bytes) { return max_bytes - max_bytes / 8; }

  // Removes the entries used longest ago if the store may have outgrown its limit.
  void trim();

  // Claims the sole right, among all processes, to make the entry for a key. The claim lasts until
  // the descriptor is closed or its holder dies. Returns nothing if the key is already claimed.
  // Where file locks do not work, every claim succeeds.
  [[nodiscard]] std::optional<Descriptor> try_claim(const Key& key);

 private:
  [[nodiscard]] std::filesystem::path path_of(const Key& key) const;
  [[nodiscard]] bool make_folder(const std::filesystem::path& folder) const;
  void note_use(const Key& key) const;
  void note_fault(const std::string& what);

  std::filesystem::path directory_;
  Int max_bytes_;
  Warn warn_;
  std::atomic<Int> bytes_until_trim_ = 0;
  std::atomic<std::uint64_t> rejected_ = 0;
  mutable std::mutex fault_mutex_;
  std::string fault_;  // Guarded by fault_mutex_.
  std::mutex trimming_;
};

}  // namespace permuted
