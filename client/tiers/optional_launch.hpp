#pragma once

#include "client/tiers/bindings.hpp"
#include "client/tiers/kernel_store.hpp"

namespace permuted {

// For a caller with a way of its own, which it takes until a compiled kernel has arrived. There is
// one for each shape that a program meets, so it keeps little. Safe from any thread.
class OptionalLaunch {
 public:
  // The request is not empty, and has no pages.
  OptionalLaunch(std::shared_ptr<KernelStore> store, Request request, int device);

  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] bool is_from_pack() const { return shape_->supply == Shape::Supply::kPacked; }

  // Only this fetches and loads kernels.
  [[nodiscard]] bool is_ready(CUstream stream, const void* destination) const;
  // It checks only the addresses' alignment.
  void launch(const Addresses& addresses, CUstream stream) const;

 private:
  std::shared_ptr<KernelStore> store_;
  std::shared_ptr<const Request> request_;
  PerOperand<Int> alignments_{};  // Zero for an operand with no memory.
  SharedShape shape_;
  mutable Bindings bindings_;
};

}  // namespace permuted
