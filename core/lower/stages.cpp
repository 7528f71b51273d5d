#include "core/lower/stages.hpp"

#include <fmt/format.h>

namespace permuted {

PerAxis<int> Stages::offsets() const {
  PerAxis<int> all;
  for (int i = 0; i < kSides + expression.further_inputs(); ++i) all.push_back(i);
  for (int i = 0; i < masks; ++i) all.push_back(kFirstMask + i);
  return all;
}

std::string to_string(const Stages& stages) {
  std::string text = stages.expression.empty() ? "" : fmt::format(" {}", stages.expression.name());
  if (stages.lead != kSource) text += fmt::format(" lead={}", stages.lead);
  if (stages.masks > 0) text += fmt::format(" {}={}", stages.crops ? "crop" : "pad", stages.masks);
  if (stages.has_pages) text += fmt::format(" pages={}", fmt::join(stages.index_bytes, ","));
  if (stages.list_capacity > 0) text += fmt::format(" list={}", stages.list_capacity);
  if (stages.in_place) text += fmt::format(" in_place={}", stages.group_axes);
  if (stages.has_slots) text += " slots";
  if (stages.has_few_blocks) text += " few-blocks";
  if (stages.has_nibbles) text += " nibbles";
  return text;
}

}  // namespace permuted
