#include "core/lower/factors.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"

namespace permuted {
namespace {

// Along a padded axis, a factor may cover the padding or not.
PerAxis<Int> over_source_axes(const Permutation& given, const OperandRow& row,
                              const Rearrangement& parts, PerAxis<Int> strides) {
  const std::vector<Int>& shape = (given.*row.factor).shape;
  if (!broadcasts(shape, given.shape, given.padded_shape)) {
    reject(
        "{}: its shape ({}) does not broadcast against the source's ({}). For a value per "
        "block, split the axes with a pattern, and give an extent for each part",
        row.name, fmt::join(shape, ", "), fmt::join(given.shape, ", "));
  }
  strides.insert(strides.begin(), given.shape.size() - shape.size(), 0);
  return elementary_strides(strides, parts.source, parts.extents);
}

PerAxis<Int> over_split_axes(const Permutation& given, const OperandRow& row,
                             const PerAxis<int>& axes, const PerAxis<Int>& extents,
                             const PerAxis<Int>& own) {
  const std::vector<Int>& shape = (given.*row.factor).shape;
  PerAxis<Int> target;
  for (const int axis : axes) target.push_back(extents[axis]);
  if (!broadcasts(shape, as_span(target))) {
    reject("{}: its shape ({}) does not broadcast against the source's ({}), or its parts ({})",
           row.name, fmt::join(shape, ", "), fmt::join(given.shape, ", "), fmt::join(target, ", "));
  }
  PerAxis<Int> strides(extents.size(), 0);
  for (std::size_t i = 0; i < own.size(); ++i) strides[axes[axes.size() - own.size() + i]] = own[i];
  return strides;
}

}  // namespace

View view_of_factor(const Permutation& given, const OperandRow& row, const Rearrangement& parts,
                    const PerAxis<Int>& extents) {
  const Operand& factor = given.*row.factor;
  check_shape(row.name, factor.shape);
  const PerAxis<Int> own = strides_of(row.name, factor.shape, factor.strides);
  View view{.name = std::string(row.name), .dtype = parse_dtype(factor.dtype)};
  place_view(view, view.name + ".", factor.shape, own, factor.alignment);
  view.alignment = std::min(view.alignment, kChunkBytes);
  if (view.span.begin < 0)
    reject("{}: its strides ({}) may not be negative", row.name, fmt::join(own, ", "));
  const bool is_split = factor.shape.size() > given.shape.size() && !given.pattern.empty();
  view.strides = is_split ? over_split_axes(given, row, parts.split_axes(), extents, own)
                          : over_source_axes(given, row, parts, own);
  return view;
}

}  // namespace permuted
