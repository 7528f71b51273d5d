// What kernels_templates/stages/arithmetic.cuh does to one element, for dense rows of them.
#pragma once

#include <memory>

#include "core/cpu/boxes.hpp"

namespace permuted {

// For one thread. Its rounding must be IEEE's default.
class HostArithmetic {
 public:
  // The most elements that convert() takes at once, so that its rows stay in the L1 cache.
  static constexpr Int kMaxCount = 512;

  // For a problem with a conversion, which must outlive this.
  static std::unique_ptr<HostArithmetic> of(const Canonical& problem);
  virtual ~HostArithmetic() = default;

  // Reads the factors for a run of elements: all those of these axes, from this corner on.
  virtual void start_run(const HostBases& bases, const Tracks& corner,
                         std::span<const Axis> axes) = 0;

  // Converts `count` elements of the run, of which the first has this position in it. `previous`
  // has the destination's old elements, and may be `to`.
  virtual void convert(Int position, Int count, const std::byte* from, const std::byte* previous,
                       std::byte* to) = 0;
};

}  // namespace permuted
