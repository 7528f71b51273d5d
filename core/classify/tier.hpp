// Kernels come in three tiers. All write the same bytes; a later one is faster, and serves less.
#pragma once

#include <string_view>

namespace permuted {

enum class Tier {
  kBuiltIn,  // Ships in the library. It knows only the element's type.
  kClass,    // Compiled for a coarse Class, so that few kernels cover all sizes.
  kExact,    // Planned for the fine Class, with every extent and stride compiled in.
};

std::string_view name_of(Tier tier);
Tier parse_tier(std::string_view text);

}  // namespace permuted
