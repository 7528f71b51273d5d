#pragma once

#include <forward_list>

#include "client/tiers/kernel_store.hpp"

namespace permuted {

// What a launch does when a better kernel could be had.
enum class Upgrades {
  kByItself,     // It never waits for a compile that it can do without, but may load a kernel.
  kWhenSettled,  // It has waited for its class kernel once, and after that loads nothing.
  kWhenAsked,    // Only has_compiled_kernel() fetches and loads, and the caller checks addresses.
  kAhead,  // Nothing, as after load_ahead(). It loads only a kernel that it cannot do without.
};

// Checks and launches a request, with the alignments that its addresses have.
void launch_once(KernelStore& store, const Request& request, const Addresses& addresses,
                 CUstream stream, Upgrades upgrades = Upgrades::kByItself);

// All that launch_once would fetch and load, and no launch. The memory may hold anything yet.
void load_ahead(KernelStore& store, const Request& request, const Addresses& addresses,
                CUstream stream);

// A request whose launches need no more than their addresses. Safe from any thread.
class BoundLaunch {
 public:
  BoundLaunch(std::shared_ptr<KernelStore> store, Request request, Upgrades upgrades,
              std::optional<int> device = std::nullopt);

  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] bool has_compiled_kernel(CUstream stream, const void* destination) const;
  [[nodiscard]] bool is_from_pack() const {
    return shape_ && shape_->supply == Shape::Supply::kPacked;
  }

  void launch(const Addresses& addresses, CUstream stream) const;

 private:
  // The arguments for one of the kernels that the shape has had.
  struct Bound {
    const LoadedKernel* kernel;
    Launches launches;
  };

  const Bound& bound_to(const LoadedKernel& kernel) const;
  const Bound& bind_to(const LoadedKernel& kernel, const Form& form) const;

  std::shared_ptr<KernelStore> store_;
  std::shared_ptr<const Request> request_;
  Work work_;
  Upgrades upgrades_;
  std::shared_ptr<Shape> shape_;  // Null for an empty tensor.
  // Another thread may still be using an earlier one. Guarded by table_lock().
  mutable std::forward_list<Bound> bounds_;
  mutable std::atomic<const Bound*> latest_ = nullptr;
};

}  // namespace permuted
