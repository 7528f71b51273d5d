#pragma once

#include <atomic>
#include <boost/container_hash/hash.hpp>

#include <chrono>

#include "client/cuda/loaded_kernel.hpp"
#include "client/sources/packed_kernels.hpp"

namespace permuted {

// All that an exact kernel depends on. Calls that differ only in their pointers, the values of
// their numbers, or their count of pages have the same key. So do all that one kernel quantises.
struct ShapeKey {
  int device;
  KernelClass fine;
  Fingerprint fingerprint;

  bool operator==(const ShapeKey&) const = default;
};

inline std::size_t hash_value(const ShapeKey& key) {
  if (key.fingerprint.empty()) return boost::hash<KernelClass>()(key.fine);
  return boost::hash_range(key.fingerprint.begin(), key.fingerprint.end());
}

struct ShapeKeyRef {
  const ShapeKey* key;

  bool operator==(const ShapeKeyRef& other) const { return *key == *other.key; }
};

inline std::size_t hash_value(const ShapeKeyRef& ref) { return hash_value(*ref.key); }

class DeviceKernels;

// A problem that has been called, and how far up the tiers it is. Safe from any thread.
struct Shape {
  // Where its kernels come from.
  enum class Supply {
    kUndecided,  // The pack, if there is one, has not been looked at.
    kFetched,    // From the source, tier by tier, as its calls add up.
    kPrepared,   // prepare() has loaded its class kernel. Only settle() fetches a better one.
    kInPack,     // The pack has one, which is yet to be loaded. No source is asked.
    kPacked,     // From the pack.
  };
  // How far the way to its exact kernel has gone.
  enum class Step { kNew, kLookedInCache, kAskedForCompile };

  const ShapeKey key;
  DeviceKernels* const device;
  const KernelClass coarse;
  const std::shared_ptr<const Request> request;
  const bool has_built_in;
  const Int nanoseconds_per_call;  // A rough guess at the GPU's time.
  const std::chrono::steady_clock::time_point first_met = std::chrono::steady_clock::now();

  std::atomic<const LoadedKernel*> kernel = nullptr;  // The best that is loaded. Null for none.
  std::atomic<const PackedKernels::Entry*> in_pack = nullptr;
  std::atomic<Supply> supply = Supply::kUndecided;
  std::atomic<Step> step = Step::kNew;
  std::atomic<Int> calls = 0;
};

using SharedShape = std::shared_ptr<Shape>;

}  // namespace permuted
