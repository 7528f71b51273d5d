// Einops patterns and axis lists, both reduced to one form.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/integers.hpp"

namespace permuted {

constexpr std::size_t kMaxPatternBytes = 4096;

// One axis of a side, as written: a bare word, or the words within a pair of parentheses.
struct PatternTerm {
  std::vector<std::string_view> words;
  bool parenthesised = false;
};

// Its left side and its right side. The words point into the pattern.
std::array<std::vector<PatternTerm>, 2> parse_pattern(std::string_view pattern);

// Each axis of the source and of the result is a product of elementary axes.
struct Rearrangement {
  using Group = boost::container::small_vector<int, 2>;  // Elementary axes, outermost first.

  PerAxis<Int> extents;  // Of the elementary axes. One that is in no source group is a repeat.
  PerAxis<Group> source;
  PerAxis<Group> result;

  // The source's elementary axes, in order.
  [[nodiscard]] PerAxis<int> split_axes() const {
    PerAxis<int> axes;
    for (const Group& group : source) axes.insert(axes.end(), group.begin(), group.end());
    return axes;
  }
};

// `axes` as in numpy.transpose. None at all transposes a matrix.
Rearrangement rearrange_by_axes(std::span<const Int> shape, std::span<const Int> axes);

// `pattern` as in einops.rearrange or einops.repeat.
Rearrangement rearrange_by_pattern(std::span<const Int> shape, std::string_view pattern,
                                   const std::map<std::string, Int>& sizes);

}  // namespace permuted
