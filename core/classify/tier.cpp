#include "core/classify/tier.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr std::array<std::string_view, 3> kTierNames{"built-in", "class", "exact"};

}  // namespace

std::string_view name_of(Tier tier) { return kTierNames.at(static_cast<std::size_t>(tier)); }

Tier parse_tier(std::string_view text) {
  const auto* name = std::ranges::find(kTierNames, text);
  if (name == kTierNames.end()) reject("tier: {} is not built-in, class or exact", in_quotes(text));
  return static_cast<Tier>(name - kTierNames.begin());
}

}  // namespace permuted
