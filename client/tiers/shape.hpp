#pragma once

#include <atomic>
#include <boost/container_hash/hash.hpp>

#include "client/cuda/loaded_kernel.hpp"

namespace permuted {

// All that an exact kernel depends on. Calls that differ only in their pointers, the values of
// their factors, or their count of pages have the same key.
struct ShapeKey {
  int device;
  ProblemClass fine;
  Fingerprint fingerprint;

  bool operator==(const ShapeKey&) const = default;
};

inline std::size_t hash_value(const ShapeKey& key) {
  return boost::hash_range(key.fingerprint.begin(), key.fingerprint.end());
}

// A problem that has been called, and how far up the tiers it is. Safe from any thread.
struct Shape {
  // How far the way to its exact kernel has gone.
  enum class Step { kNew, kLookedInCache, kAskedForCompile };

  const ShapeKey key;
  const ProblemClass coarse;
  const v1::Problem request;
  const bool has_built_in;
  const Int nanoseconds_per_call;  // A rough guess at the GPU's time.

  std::atomic<const LoadedKernel*> kernel = nullptr;  // The best that is loaded. Null for none.
  std::atomic<bool> is_prepared = false;
  std::atomic<bool> has_met_pack = false;
  std::atomic<bool> is_packed = false;  // The pack serves it, so no source is asked.
  std::atomic<Int> calls = 0;
  std::atomic<Step> step = Step::kNew;
};

}  // namespace permuted
