#pragma once

#include "client/cuda/built_in_images.hpp"
#include "client/cuda/driver.hpp"
#include "core/bind/built_in.hpp"

namespace permuted {

// The first image that the driver can load on this device.
const BuiltInImage& built_in_image_for(int device);

// For pointers that share a pool. It needs no compiled kernel.
void copy_within_pool(Problem problem, const Pointers& pointers, int device, CUstream stream);

// One of kBuiltInKinds in the driver. It launches in any context of its device.
class BuiltInKernel {
 public:
  BuiltInKernel(std::size_t kind, int device, const BuiltInImage& image);

  // The binding must be of this kind.
  void launch(const BuiltInBinding& binding, const Pointers& pointers, CUstream stream) const;

 private:
  int device_;
  CUkernel kernel_;
  unsigned resident_blocks_;
};

}  // namespace permuted
