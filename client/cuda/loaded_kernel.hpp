#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "client/cuda/driver.hpp"
#include "core/work/work.hpp"

namespace permuted {

// Queues one Launch, in a context of the device.
void enqueue(CUkernel kernel, int device, const Launch& launch, const Addresses& addresses,
             CUstream stream);

// A cubin in the driver, with its config. It launches in any context of its device.
class LoadedKernel {
 public:
  using Binder = Launches (*)(const KernelConfig&, const Form&);

  LoadedKernel(const v1::Kernel& kernel, int device);
  // For a cubin that may take other arguments than today's.
  LoadedKernel(const v1::Kernel& kernel, KernelConfig config, Binder binder, int device);

  [[nodiscard]] const KernelConfig& config() const { return config_; }
  // Whether no tier has a faster one.
  [[nodiscard]] bool is_final() const { return config_.is_exact() || !config_.passes.empty(); }
  [[nodiscard]] CUfunction function() const { return reinterpret_cast<CUfunction>(entries_[0]); }

  // Throws unless the kernel serves the Form.
  [[nodiscard]] Launches bind(const Form& form) const { return binder_(config_, form); }

  // They must come from bind(), for addresses as aligned as these.
  void launch(const Launches& launches, const Addresses& addresses, CUstream stream) const;

 private:
  KernelConfig config_;
  Binder binder_;
  int device_;
  PerAxis<CUkernel> entries_;
};

}  // namespace permuted
