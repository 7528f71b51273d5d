#pragma once

#include "client/cuda/load_gate.hpp"
#include "client/cuda/locks.hpp"
#include "client/tiers/fetcher.hpp"

namespace permuted {

// What a client keeps for one device: its facts, and the kernels that wait to be loaded there. Safe
// from any thread.
class DeviceKernels {
 public:
  // Some of the driver's answers take a millisecond, so it is asked only here.
  explicit DeviceKernels(int ordinal) : info_(describe_device(ordinal)) {}

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] LoadGate& gate() { return gate_; }

  // Whether the built-in kernels and the pack's have all been loaded, as they are at the start
  // where the gate is shut for good.
  [[nodiscard]] bool is_preloaded() const { return is_preloaded_; }
  void mark_preloaded() { is_preloaded_ = true; }

  [[nodiscard]] bool has_unloaded() const { return has_unloaded_; }

  void add_unloaded(Fetcher::Fetch fetch) {
    const std::lock_guard lock(table_lock());
    unloaded_.push_back(std::move(fetch));
    has_unloaded_ = true;
  }

  std::optional<Fetcher::Fetch> take_unloaded() {
    const std::lock_guard lock(table_lock());
    if (unloaded_.empty()) return std::nullopt;
    Fetcher::Fetch fetch = std::move(unloaded_.front());
    unloaded_.pop_front();
    has_unloaded_ = !unloaded_.empty();
    return fetch;
  }

 private:
  DeviceInfo info_;
  LoadGate gate_;
  std::atomic<bool> is_preloaded_ = false;
  std::list<Fetcher::Fetch> unloaded_;  // Guarded by table_lock().
  std::atomic<bool> has_unloaded_ = false;
};

}  // namespace permuted
