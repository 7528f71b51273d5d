// A layout without its nesting: the form in which the algebra is worked.
#pragma once

#include <optional>
#include <permuted/layout.hpp>

#include "core/base/integers.hpp"

namespace permuted {

constexpr Int kMaxLayoutDepth = 32;
constexpr Int kMaxLayoutLeaves = 256;

// One digit of an index, and what it adds to an offset.
struct Mode {
  Int extent = 1;
  Int stride = 0;

  bool operator==(const Mode&) const = default;
};
using Modes = PerAxis<Mode>;  // The fastest digit first.

// Both refuse a result whose magnitude is 2^62 or more.
Int checked_product(Int a, Int b);
Int checked_sum(Int a, Int b);

Modes modes_of(const Layout& layout);
// One mode gives `extent:stride`, and none `1:0`.
Layout layout_of(const Modes& modes);

// Appends a slower mode, or merges it into the last mode if it continues that mode's stride.
void append(Modes& modes, Mode mode);

// Merges modes, and keeps the offset at every index, even past the end. That is why a last mode of
// extent 1 may remain.
Modes simplified(const Modes& modes);

// For an index that is not negative. The last mode takes all that the others leave.
Int offset_at(const Modes& modes, Int index);

struct OffsetRange {
  Int lowest = 0;  // Zero or negative.
  Int highest = 0;
};
OffsetRange range_of(const Modes& modes);
OffsetRange range_of(const ComposedLayout& layout);

Modes joined(const std::vector<Modes>& parts);

// For each mode of `inner`, the modes that stand for it in outer o inner. Returns nothing if the
// composition's offset is not the sum of those modes' offsets.
std::optional<std::vector<Modes>> compose(const Modes& outer, const Modes& inner);

}  // namespace permuted
