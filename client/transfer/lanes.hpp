// A GPU cannot reach pageable memory, so its bytes pass through pinned buffers. One thread fills
// them at a sixth of the link's rate. So each of several threads has a lane of its own: two slots,
// which it fills in turn. All queue their work on the caller's stream: a stream of ours would share
// a hardware queue with some other stream of the program, and could be stuck behind its work.
#pragma once

#include <array>

#include "client/cuda/driver.hpp"
#include "core/base/integers.hpp"

namespace permuted {

// Smaller slots do not fill the link, and larger ones lose on small tensors.
constexpr Int kSlotBytes = kMiB;
constexpr Int kMostLanesOfCall = 16;
// So a process pins at most 64 MiB, and takes at most as much of each GPU.
constexpr Int kMostLanes = 32;

// As one context sees it.
struct Lane {
  struct Slot {
    std::byte* pinned;
    std::byte* scratch;  // On the GPU.
    CUevent is_free;
  };

  std::array<Slot, 2> slots;
};

// Lanes in the current context, which nobody else uses for as long as this lives. They are made at
// first use, and kept.
class LeasedLanes {
 public:
  // It gets from 1 to `wanted`, and waits while other threads have them all. Throws if there is no
  // memory for one.
  explicit LeasedLanes(Int wanted);
  // The work that uses them must be done.
  ~LeasedLanes();
  LeasedLanes(const LeasedLanes&) = delete;
  LeasedLanes& operator=(const LeasedLanes&) = delete;

  [[nodiscard]] const std::vector<const Lane*>& lanes() const { return lanes_; }

 private:
  std::vector<class PinnedPair*> pairs_;
  std::vector<const Lane*> lanes_;
};

}  // namespace permuted
