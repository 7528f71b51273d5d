// The part of a layout that strides cannot express: a swizzle, or modes that do not line up with
// the other side's.
#pragma once

#include <string>
#include <vector>

#include "core/layout/modes.hpp"

namespace permuted {

// Takes x to swizzle(modes(x + offset)). With no modes, only the offset and the swizzle apply.
struct RemapStep {
  Int offset = 0;
  Modes modes;
  Swizzle swizzle;

  bool operator==(const RemapStep&) const = default;
};

// From the byte offset that a view's strides give to the real one. Most views have no step.
struct Remap {
  std::vector<RemapStep> steps;

  [[nodiscard]] bool empty() const { return steps.empty(); }
  Int operator()(Int offset) const;

  // The largest power of two, up to `cap`, such that aligned runs of so many bytes move whole.
  [[nodiscard]] Int granule(Int cap) const;

  bool operator==(const Remap&) const = default;
};

std::string to_string(const Remap& remap);

}  // namespace permuted
