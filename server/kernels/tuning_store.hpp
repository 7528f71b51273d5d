#pragma once

#include <map>

#include "jit/cache/disk_store.hpp"
#include "jit/cache/tuning_record.hpp"
#include "jit/kernel_design.hpp"
#include "server/remote_cache/remote_store.hpp"

namespace permuted {

// The winners of Tune, by Class and GPU model, on the disk and in the remote cache. Where the two
// differ, the newer record wins and replaces the other. For the I/O thread.
class TuningStore {
 public:
  TuningStore(asio::thread_pool& disk_threads, RemoteStore& remote,
              const std::filesystem::path& cache_directory);

  Task<std::optional<Winner>> find(const KernelSpec& spec, const Target& target);

  // Returns whether the disk or the remote cache stored the record. If not, it lasts in memory
  // until the daemon ends.
  Task<bool> store(const ProblemClass& problem_class, const Target& target, const Choice& choice,
                   double share, bool is_for_class_tier);

 private:
  Task<std::optional<internal::TuningRecord>> find_by_key(const Key& key);
  Task<std::optional<std::string>> read_local(const Key& key);
  Task<bool> write_local(const Key& key, const std::string& payload);

  asio::thread_pool& disk_threads_;
  RemoteStore& remote_;
  DiskStore disk_;
  std::map<std::string, std::string> unsaved_;  // What the disk refused, by key.
};

}  // namespace permuted
