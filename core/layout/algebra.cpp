// The layout algebra. Each law stands in permuted/layout.hpp.
#include "core/base/error.hpp"
#include "core/layout/modes.hpp"

namespace permuted {
namespace {

// A mode of extent above 1, and the index at which it takes its first step.
struct Step {
  Int extent;
  Int stride;
  Int index;
};

std::vector<Step> steps_by_stride(const Layout& layout) {
  std::vector<Step> steps;
  Int index = 1;
  for (const auto& [extent, stride] : modes_of(layout)) {
    if (extent > 1) steps.push_back({extent, stride, index});
    index *= extent;
  }
  std::ranges::stable_sort(steps, {}, &Step::stride);
  return steps;
}

// Puts the next of `parts` in the place of each leaf.
// NOLINTNEXTLINE(misc-no-recursion): one level for each of nesting
Layout graft(const IntTuple& shape, std::vector<Modes>::const_iterator& parts) {
  if (!shape.is_tuple()) return layout_of(*parts++);
  std::vector<Layout> modes;
  for (const IntTuple& item : shape.items()) modes.push_back(graft(item, parts));
  return make_layout(modes);
}

}  // namespace

Layout make_layout(const std::vector<Layout>& modes) {
  std::vector<IntTuple> shape;
  std::vector<IntTuple> stride;
  for (const Layout& mode : modes) {
    shape.push_back(mode.shape());
    stride.push_back(mode.stride());
  }
  return {IntTuple(std::move(shape)), IntTuple(std::move(stride))};
}

Layout coalesce(const Layout& layout) {
  Modes modes;
  for (const Mode& mode : modes_of(layout)) append(modes, mode);
  return layout_of(modes);
}

Layout composition(const Layout& a, const Layout& b) {
  const std::optional<std::vector<Modes>> parts = compose(modes_of(coalesce(a)), modes_of(b));
  if (!parts) {
    reject(
        "composition: {} o {} is refused: the steps of the second carry across the modes of the "
        "first, so their offsets do not add up",
        to_string(a), to_string(b));
  }
  auto next = parts->begin();
  return graft(b.shape(), next);
}

Layout complement(const Layout& layout, Int extent) {
  if (extent < 1) reject("complement: the extent {} must be at least 1", extent);
  Modes gaps;
  Int covered = 1;
  for (const Step& step : steps_by_stride(layout)) {
    if (step.stride == 0) continue;
    if (step.stride < covered) {
      reject("complement: {} has none, since its stride {} is below the {} that smaller ones span",
             to_string(layout), step.stride, covered);
    }
    append(gaps, {step.stride / covered, covered});
    covered = step.extent * step.stride;
  }
  const Int reach = range_of(gaps).highest + layout.cosize();
  append(gaps, {ceil_div(std::max<Int>(checked_sum(extent, -reach), 0), covered) + 1, covered});
  return layout_of(gaps);
}

Layout right_inverse(const Layout& layout) {
  Modes modes;
  Int covered = 1;
  for (const Step& step : steps_by_stride(layout)) {
    if (step.stride != covered) continue;
    append(modes, {step.extent, step.index});
    covered *= step.extent;
  }
  return layout_of(modes);
}

// Reads an offset as a mixed-radix number whose place values are the strides. Offsets that fall in
// gaps get indices from layout.size() upward, in the order of the layout's complement.
Layout left_inverse(const Layout& layout) {
  Modes digits{{1, 0}};
  Int place = 1;  // Of the last digit.
  Int gap_index = layout.size();
  for (const Step& step : steps_by_stride(layout)) {
    const Int covered = place * digits.back().extent;
    if (step.stride < covered || step.stride % place != 0) {
      reject(
          "left_inverse: {} has none here: each stride must be a multiple of the one below, and "
          "clear all of that mode",
          to_string(layout));
    }
    if (step.stride % covered == 0) {
      digits.push_back({step.stride / covered, gap_index});
      gap_index = checked_product(gap_index, step.stride / covered);
    } else {
      digits.back().extent = step.stride / place;
    }
    digits.push_back({step.extent, step.index});
    place = step.stride;
  }
  Modes modes;
  for (const Mode& digit : digits) {
    checked_product(digit.extent, digit.stride);
    append(modes, digit);
  }
  return layout_of(modes);
}

Layout logical_divide(const Layout& layout, const Layout& tile) {
  return composition(layout, make_layout({tile, complement(tile, layout.size())}));
}

Layout logical_product(const Layout& tile, const Layout& copies) {
  const Layout room = complement(tile, checked_product(tile.size(), copies.cosize()));
  return make_layout({tile, composition(room, copies)});
}

}  // namespace permuted
