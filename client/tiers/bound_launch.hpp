#pragma once

#include <forward_list>

#include "client/tiers/kernel_store.hpp"

namespace permuted {

// What a launch does when a better kernel could be had.
enum class Upgrades {
  kByItself,     // It never waits for a compile that it can do without, but may load a kernel.
  kWhenSettled,  // It has waited for its class kernel once, and after that loads nothing.
  kWhenAsked,    // Only has_compiled_kernel() fetches and loads, and nothing ever waits.
};

// For a problem that is not empty, and pointers that have passed check_addresses. It lowers the
// problem's alignments to theirs.
void launch_once(KernelStore& store, const Permutation& permutation, Problem& problem,
                 const Pointers& pointers, const Queue& queue, Upgrades upgrades);

// A problem whose launches need no more than their pointers. Safe from any thread.
class BoundLaunch {
 public:
  BoundLaunch(std::shared_ptr<KernelStore> store, Permutation permutation, Upgrades upgrades,
              std::optional<int> device = std::nullopt);

  [[nodiscard]] bool has_compiled_kernel(CUstream stream, const void* destination) const;

  void launch(const Pointers& pointers, CUstream stream) const;

 private:
  // The arguments for one of the kernels that the shape has had.
  struct Bound {
    const LoadedKernel* kernel;
    Binding binding;
  };

  const Bound& bound_to(const LoadedKernel& kernel) const;

  std::shared_ptr<KernelStore> store_;
  Permutation permutation_;
  Problem problem_;
  Upgrades upgrades_;
  std::shared_ptr<Shape> shape_;  // Null for an empty tensor.
  // Another thread may still be using an earlier one. Guarded by table_lock().
  mutable std::forward_list<Bound> bounds_;
  mutable std::atomic<const Bound*> latest_ = nullptr;
};

// The memory by which a launch finds its device and its context.
inline const void* first_destination(const Pointers& pointers) {
  return kOperands[kDestination].addresses_in(pointers).front();
}

}  // namespace permuted
