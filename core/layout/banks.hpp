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

// Of an element's first byte, where offset zero starts bank zero.
Int bank_of(Int offset, Int element_bits);

// For each mode: the most passes that a read takes, for each that it must, when the lanes of a warp
// take consecutive elements with that mode fastest. 1 means no conflict.
std::vector<Int> conflict_ways(const ComposedLayout& layout, Int element_bits);

}  // namespace permuted
