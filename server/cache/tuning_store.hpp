#pragma once

#include <map>

#include "server/cache/disk_store.hpp"
#include "server/plan/choice.hpp"

namespace permuted {

// The winners of Tune, by Class and GPU model. Safe from any thread. Calls block on the disk.
//
// Records hold the Choice and not its cubin, so they stay useful when templates or NVRTC change.
class TuningStore {
 public:
  explicit TuningStore(const std::filesystem::path& directory);

  [[nodiscard]] std::optional<Choice> find(const ProblemClass& facts, const std::string& gpu_model);

  // Returns whether it reached the disk. If not, it is kept until the daemon ends.
  bool store(const ProblemClass& facts, const std::string& gpu_model, const Choice& choice,
             double share);

 private:
  DiskStore disk_;
  std::mutex mutex_;
  std::map<std::string, Choice> unsaved_;  // By key. Guarded by mutex_.
};

}  // namespace permuted
