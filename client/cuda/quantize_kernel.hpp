#pragma once

#include "client/cuda/driver.hpp"
#include "jit/quantize_requests.hpp"

namespace permuted {

// The passes of one Variant in the driver. They launch in any context of their device.
class QuantizeKernel {
 public:
  // Throws if the cubin is not that of the Variant.
  QuantizeKernel(const v1::Kernel& kernel, const Variant& variant, int device);

  // The analysis must be of this Variant, and for pointers as aligned as these.
  void launch(const QuantizeAnalysis& analysis, const PartPointers& pointers,
              CUstream stream) const;

 private:
  int device_;
  PerAxis<CUkernel> passes_;
};

// Some memory of a launch, by which to find its device and its context.
const void* any_memory(const QuantizeProblem& problem, const PartPointers& pointers);

}  // namespace permuted
