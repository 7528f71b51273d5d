#include "core/lower/stages.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace permuted {
namespace {

template <class Test>
bool any_factor(const Stages& stages, Test test) {
  return std::ranges::any_of(kFactorRows,
                             [&](const OperandRow& row) { return test(stages.operands[row.id]); });
}

std::string describe_arithmetic(const Stages& stages) {
  const Conversion& cast = stages.conversion;
  std::string text = fmt::format(" cast={}>{}", name_of(cast.from), name_of(cast.to));
  for (const ConversionSwitch& each : kConversionSwitches) {
    if (cast.*each.member) text += fmt::format(" {}", each.word);
  }
  for (const OperandRow& row : kFactorRows) {
    const OperandClass& factor = stages.operands[row.id];
    if (!factor.exists) continue;
    text += fmt::format(" {}={}", row.name,
                        factor.format == numbers::kNone ? "number" : name_of(factor.format));
  }
  return text;
}

std::string describe_pages(const Stages& stages) {
  PerAxis<int> widths;
  for (const OperandRow& row : kPageIndexRows)
    widths.push_back(stages.operands[row.id].index_bytes);
  return fmt::format(" pages={}", fmt::join(widths, ","));
}

}  // namespace

bool Stages::has_factors() const {
  return any_factor(*this, [](const OperandClass& factor) { return factor.exists; });
}

bool Stages::has_factor_tensors() const {
  return any_factor(*this,
                    [](const OperandClass& factor) { return factor.format != numbers::kNone; });
}

// A plain cast is exact in the narrowest type that holds its source.
bool Stages::works_in_double() const {
  if (needs_double(conversion.from)) return true;
  const auto is_wide = [](const OperandClass& factor) { return needs_double(factor.format); };
  return has_factors() && (needs_double(conversion.to) || any_factor(*this, is_wide));
}

PerAxis<int> Stages::track_pairs() const {
  PerAxis<int> pairs;
  const int first = has_factor_tensors() ? kSides : kFirstGuardTrack;
  for (int track = first; track < kFirstGuardTrack + guards; track += 2) pairs.push_back(track);
  return pairs;
}

std::string to_string(const Stages& stages) {
  std::string text = stages.conversion.exists() ? describe_arithmetic(stages) : "";
  if (stages.guards > 0)
    text += fmt::format(" {}={}", stages.crops ? "crop" : "pad", stages.guards);
  if (stages.has_pages) text += describe_pages(stages);
  if (stages.list_capacity > 0) text += fmt::format(" list={}", stages.list_capacity);
  if (stages.in_place) text += fmt::format(" in_place={}", stages.group_axes);
  if (stages.has_slots) text += " slots";
  if (stages.has_few_blocks) text += " few-blocks";
  if (stages.has_nibbles) text += " nibbles";
  return text;
}

}  // namespace permuted
