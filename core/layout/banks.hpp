// How a layout sits in shared memory, which has 32 banks of 4 bytes.
#pragma once

#include <permuted/layout.hpp>
#include <span>

#include "core/base/integers.hpp"

namespace permuted {

constexpr Int kBanks = 32;
constexpr Int kMaxListedOffsets = Int{1} << 20;

// The offset at each index. Refuses more than kMaxListedOffsets.
std::vector<Int> list_offsets(const ComposedLayout& layout);

// The bank of an element's first byte, given that offset zero is at the start of bank zero.
Int bank_of(Int offset, Int element_bits);

// The worst bank conflict for each mode, when the lanes of a warp read consecutive elements with
// that mode fastest. It is the passes taken divided by the passes needed, so 1 means no conflict.
std::vector<Int> conflict_ways(const ComposedLayout& layout, Int element_bits);

}  // namespace permuted
