#pragma once

#include "client/cuda/built_in_images.hpp"
#include "client/cuda/driver.hpp"
#include "core/launch/built_in.hpp"
#include "core/request/request.hpp"

namespace permuted {

// The first image that the driver can load on this device.
const BuiltInImage& built_in_image_for(int device);

void load_built_in_kernels(int device);
bool has_loaded_built_in_kernels(int device);

// These need no compiled kernel, and load theirs on first use. The first two are for a problem that
// bind_built_in serves, and the third for addresses that share a pool.
void launch_built_in(const Canonical& problem, const Addresses& addresses, int device,
                     CUstream stream);
void launch_built_in(const Request& request, const Addresses& addresses, int device,
                     CUstream stream);
void copy_within_pool(const Canonical& problem, const Addresses& addresses, int device,
                      CUstream stream);
// For what bind_skipped_pages gave.
void clear_skipped_pages(const Launch& launch, const Addresses& addresses, int device,
                         CUstream stream);

// One of kBuiltInKinds in the driver. It launches in any context of its device.
class BuiltInKernel {
 public:
  BuiltInKernel(std::size_t kind, int device, const BuiltInImage& image);

  // The launch must be of this kind.
  void launch(Launch launch, const Addresses& addresses, CUstream stream) const;

 private:
  int device_;
  CUkernel kernel_;
  unsigned resident_blocks_;
};

}  // namespace permuted
