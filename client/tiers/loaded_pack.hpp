#pragma once

#include <map>

#include "client/sources/packed_kernels.hpp"
#include "client/tiers/shape.hpp"

namespace permuted {

// The pack that $PERMUTED_PACK names, and those of its kernels that are loaded. Safe from any
// thread.
class LoadedPack {
 public:
  using Entry = PackedKernels::Entry;

  // Throws if the file cannot be read. A pack has no kernel of a forced strategy.
  explicit LoadedPack(bool forces_strategy);

  [[nodiscard]] bool exists() const { return pack_.has_value(); }

  // The pack's best kernel for the shape, up to this tier. Null if it has none.
  const Entry* find(const Shape& shape, Tier highest);
  // Null if it is yet to be loaded.
  [[nodiscard]] const LoadedKernel* loaded(const Entry& entry, int device) const;
  const LoadedKernel& load(const Entry& entry, const Shape& shape);

  // Gives the driver every cubin that is for this GPU.
  void load_all_cubins(const DeviceInfo& device);

 private:
  bool fits(const DeviceInfo& device);

  std::optional<PackedKernels> pack_;
  std::atomic<bool> has_warned_ = false;
  // By device. Guarded by table_lock().
  std::map<std::pair<int, const Entry*>, LoadedKernel> kernels_;
};

}  // namespace permuted
