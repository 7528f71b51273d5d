#pragma once

#include "client/tiers/bindings.hpp"
#include "client/tiers/kernel_store.hpp"

namespace permuted {

// What a launch does when a better kernel could be had.
enum class Upgrades {
  kByItself,     // It never waits for a compile that it can do without, but may load a kernel.
  kWhenSettled,  // It has waited for its class kernel once, and after that loads nothing.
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
  BoundLaunch(std::shared_ptr<KernelStore> store, Request request, Upgrades upgrades);

  void launch(const Addresses& addresses, CUstream stream) const;

 private:
  std::shared_ptr<KernelStore> store_;
  std::shared_ptr<const Request> request_;
  Work work_;
  Upgrades upgrades_;
  SharedShape shape_;  // Null for an empty tensor.
  mutable Bindings bindings_;
};

}  // namespace permuted
