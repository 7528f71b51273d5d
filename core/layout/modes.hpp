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

// Both refuse a result of 2^62 or more, either way from zero.
Int checked_product(Int a, Int b);
Int checked_sum(Int a, Int b);

Modes modes_of(const Layout& layout);
// One mode gives `extent:stride`, and none `1:0`.
Layout layout_of(const Modes& modes);

// Adds a slower digit, which joins the last one if it only continues it.
void append(Modes& modes, Mode mode);

// The same offsets at every index, also past the end. So a last mode of extent 1 may stay.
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

// For each mode of `inner`, the modes that stand for it in outer o inner. Nothing if their offsets
// would not add up.
std::optional<std::vector<Modes>> compose(const Modes& outer, const Modes& inner);

}  // namespace permuted
