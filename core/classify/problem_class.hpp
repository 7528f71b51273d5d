// A Class is what a kernel may assume about a Problem. This file makes the fine Class, for which
// tuning is stored, and the exact one. coarse_class.hpp makes that of the class tier.
#pragma once

#include <algorithm>
#include <bitset>
#include <optional>
#include <string>

#include "core/lower/canonical.hpp"

namespace permuted {

// The more bytes a problem moves, the more a specialised kernel gains, and so repays its compile.
// This steers the plan only: a kernel is right at any size.
enum class SizeClass {
  kSmall,   // The launch is all the cost. Little but the rank is known.
  kMedium,  // Fits the L2 cache. Short inner extents are known to a power of two.
  kLarge,   // Short inner extents are known exactly.
};

// A set of the further inputs' offsets, and the masks'. Bit 0 is the offset kSides.
using OffsetSet = std::bitset<kMaxOffsets - kSides>;

struct AxisClass {
  Int min_extent = 1;
  Int max_extent = kMaxSpanBytes;
  // Powers of two that divide the extent, and the strides in bytes.
  Int extent_multiple = 1;
  Int source_stride_multiple = 1;
  Int destination_stride_multiple = 1;
  OffsetSet varying{};  // Those that vary along this axis.

  [[nodiscard]] bool is_exact() const { return min_extent == max_extent; }
  bool operator==(const AxisClass&) const = default;
};

// What is known of a further input, beside the axes along which it varies.
struct InputClass {
  Int element_bytes = 0;  // Zero if it is not read.
  PerAxis<int> chain{};   // The axes along which it is contiguous, innermost first.
  // Up to kChunkBytes. It divides the first element's address, and the stride of each other axis.
  Int alignment = 1;

  bool operator==(const InputClass&) const = default;
};

struct ProblemClass {
  SizeClass size = SizeClass::kSmall;
  Int element_bytes = 1;
  Int destination_element_bytes = 1;
  Int index_bytes = 4;
  Int source_alignment = 1;
  Int destination_alignment = 1;
  PerAxis<AxisClass> axes;  // In the order of Canonical::axes.

  // The axes that are contiguous in the source, innermost first. The first has a stride of
  // `source_step` elements, which is above 1 for a slice such as x[::2].
  PerAxis<int> source_chain;
  Int source_step = 1;
  // How many of the first axes are contiguous in the destination.
  int destination_chain = 0;
  // The source stride of the first axis in elements, if it is tiny: 0 broadcasts, and -1 flips.
  std::optional<Int> inner_source_step;
  // Strides are positive, and they and the extents are within the range of a tensor map.
  bool is_in_map_range = false;
  // In bytes, by axis. Only an exact Class has them. They are in no KernelConfig that is sent or
  // stored, so a kernel that relies on one must have that axis in its geometry.
  PerAxis<Int> source_strides;

  std::vector<InputClass> inputs;  // By number, from the first further one.
  Remap source_remap;
  Remap destination_remap;
  Stages stages;

  [[nodiscard]] bool is_exact() const { return std::ranges::all_of(axes, &AxisClass::is_exact); }
  bool operator==(const ProblemClass&) const = default;
};

// The mean of the bytes of the source and of the destination.
Int bytes_moved(const Canonical& problem);

SizeClass size_class_of(const Canonical& problem);

ProblemClass classify(const Canonical& problem, SizeClass size);
// A small Class knows too little to check a forced strategy's rules, so forcing one gives at least
// a medium Class.
inline ProblemClass classify(const Canonical& problem, bool forces_strategy = false) {
  const SizeClass least = forces_strategy ? SizeClass::kMedium : SizeClass::kSmall;
  return classify(problem, std::max(size_class_of(problem), least));
}

// The fine Class, with all that it leaves out of the extents and strides. It knows no more of the
// pointers, since callers keep an exact kernel by its fine Class.
ProblemClass exact_class(const Canonical& problem, ProblemClass fine);

// Whether all that the Class states is true of the problem.
bool contains(const ProblemClass& problem_class, const Canonical& problem);

std::size_t hash_value(const ProblemClass& problem_class);

// One line that tells this Class from every other.
std::string to_string(const ProblemClass& problem_class);

// The same without its InputClasses, on which a Choice does not depend. Stored tuning is found by
// this text, so it must not change.
std::string tuning_text(const ProblemClass& problem_class);

}  // namespace permuted
