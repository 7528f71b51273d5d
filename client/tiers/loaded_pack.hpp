#pragma once

#include <map>

#include "client/sources/packed_kernels.hpp"
#include "client/tiers/shape.hpp"

namespace permuted {

// The pack that $PERMUTED_PACK names, and those of its kernels that are loaded. Safe from any
// thread.
class LoadedPack {
 public:
  // Throws if the file cannot be read. A pack has no kernel of a forced strategy.
  explicit LoadedPack(bool forces_strategy);

  [[nodiscard]] bool exists() const { return pack_.has_value(); }

  // The pack's best kernel for the shape, up to this tier. Null if it has none.
  const LoadedKernel* load(const Shape& shape, Tier highest);

 private:
  std::optional<PackedKernels> pack_;
  std::atomic<bool> has_warned_ = false;
  // By device. Guarded by table_lock().
  std::map<std::pair<int, const PackedKernels::Entry*>, LoadedKernel> kernels_;
};

}  // namespace permuted
