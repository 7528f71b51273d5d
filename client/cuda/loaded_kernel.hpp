#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "client/cuda/driver.hpp"
#include "core/bind/recipe.hpp"

namespace permuted {

// A cubin in the driver, with its recipe. It launches in any context of its device.
class LoadedKernel {
 public:
  LoadedKernel(const v1::Kernel& kernel, int device);

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] CUfunction function() const { return reinterpret_cast<CUfunction>(kernel_); }

  // The binding must come from this recipe, for pointers as aligned as these.
  void launch(const Binding& binding, const Pointers& pointers, CUstream stream) const;

 private:
  Recipe recipe_;
  int device_;
  CUkernel kernel_;
};

}  // namespace permuted
