#include "core/stages.hpp"

#include <fmt/format.h>

#include "core/conversion.hpp"

namespace permuted {
namespace {

std::string to_string(std::string_view name, const Factor& factor) {
  if (!factor.exists) return "";
  return fmt::format(" {}={}", name,
                     factor.format == numbers::kNone ? "number" : name_of(factor.format));
}

}  // namespace

// A plain cast is exact in the narrowest type that holds its source.
bool Conversion::works_in_double() const {
  return needs_double(from) ||
         ((scale.exists || bias.exists) &&
          (needs_double(to) || needs_double(scale.format) || needs_double(bias.format)));
}

PerAxis<int> Stages::lane_pairs() const {
  PerAxis<int> pairs;
  if (conversion.has_tensors()) pairs.push_back(kScaleLane);
  for (int guard = 0; guard < guards; guard += 2) pairs.push_back(kFirstGuardLane + guard);
  return pairs;
}

std::string to_string(const Stages& stages) {
  std::string text;
  if (const Conversion& cast = stages.conversion; cast.exists()) {
    text += fmt::format(" cast={}>{}{}{}{}{}{}", name_of(cast.from), name_of(cast.to),
                        cast.parts == 2 ? " complex" : "", cast.conjugates ? " conjugate" : "",
                        cast.saturates ? " saturate" : "", to_string("scale", cast.scale),
                        to_string("bias", cast.bias));
  }
  if (stages.guards > 0)
    text += fmt::format(" {}={}", stages.crops ? "crop" : "pad", stages.guards);
  if (stages.has_pages)
    text += fmt::format(" pages={},{}", stages.source_index_bytes, stages.destination_index_bytes);
  if (stages.list_capacity > 0) text += fmt::format(" list={}", stages.list_capacity);
  if (stages.in_place) text += fmt::format(" in_place={}", stages.group_axes);
  return text;
}

}  // namespace permuted
