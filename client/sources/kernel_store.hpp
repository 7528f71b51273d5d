#pragma once

#include <boost/container_hash/hash.hpp>
#include <unordered_map>

#include "client/cuda/contexts.hpp"
#include "client/cuda/loaded_kernel.hpp"
#include "client/transport/channel.hpp"

namespace permuted {

// A client's kernels, by device and Class. Safe from any thread. Kernels are never evicted.
class KernelStore {
 public:
  explicit KernelStore(const ClientOptions& options)
      : channel_(options),
        forces_strategy_(!options.strategy.empty() && options.strategy != "auto") {}

  // The device that a call from this thread is for.
  [[nodiscard]] int device(const void* memory = nullptr) const {
    return channel_.options().device ? *channel_.options().device : current_device(memory);
  }

  // The first three arguments describe the same problem, but the alignments are taken from
  // `problem`. The daemon is asked only for a new Class, and no lock is held meanwhile.
  const LoadedKernel& get(const Permutation& permutation, const Problem& problem,
                          const Canonical& canonical, int device);

  // The same for every Class within the ranges, with the daemon's compiles running in parallel.
  void get_all(const Permutation& pattern, std::span<const ExtentRange> ranges);

  [[nodiscard]] const Channel& channel() const { return channel_; }

 private:
  using Key = std::pair<int, ProblemClass>;

  [[nodiscard]] Key key_of(const Canonical& problem, int device) const;
  const LoadedKernel* find(const Key& key);
  const LoadedKernel& keep(const Key& key, const v1::Kernel& kernel);
  [[nodiscard]] v1::Kernel fetch(v1::Problem problem, int device) const;

  Channel channel_;
  bool forces_strategy_;
  std::unordered_map<Key, LoadedKernel, boost::hash<Key>> kernels_;  // Guarded by table_lock().
};

// How many requests a client keeps in flight when it has many kernels to get.
constexpr int kParallelRequests = 32;

}  // namespace permuted
