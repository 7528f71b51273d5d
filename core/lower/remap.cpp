#include "core/lower/remap.hpp"

#include <fmt/format.h>

namespace permuted {

Int Remap::operator()(Int offset) const {
  for (const RemapStep& step : steps) {
    offset += step.offset;
    if (!step.modes.empty()) offset = offset_at(step.modes, offset);
    offset = step.swizzle(offset);
  }
  return offset;
}

Int Remap::granule(Int cap) const {
  Int bits = 0;
  for (const auto& [offset, modes, swizzle] : steps) {
    bits |= offset;
    if (swizzle.bits() > 0) bits |= Int{1} << swizzle.base();
    for (std::size_t i = 0; i < modes.size(); ++i)
      bits |= i > 0 ? modes[i].stride : modes[i].stride == 1 ? modes[i].extent : 1;
  }
  return power_of_two_in(bits, cap);
}

std::string to_string(const Remap& remap) {
  std::vector<std::string> words;
  for (const auto& [offset, modes, swizzle] : remap.steps) {
    if (offset != 0) words.push_back(fmt::format("+{}", offset));
    if (!modes.empty()) words.push_back(to_string(layout_of(modes)));
    if (swizzle.bits() > 0) words.push_back(to_string(swizzle));
  }
  return fmt::format("{}", fmt::join(words, " then "));
}

}  // namespace permuted
