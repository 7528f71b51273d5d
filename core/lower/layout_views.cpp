#include "core/lower/layout_views.hpp"

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "core/base/error.hpp"
#include "core/lower/overlap.hpp"

namespace permuted {
namespace {

Overlap overlap_of(const Modes& modes) {
  PerAxis<Int> shape;
  View view;
  for (const auto& [extent, stride] : modes) {
    if (extent == 1) continue;
    shape.push_back(extent);
    view.strides.push_back(stride);
  }
  return overlap_within(shape, view);
}

// The highest offset that the outer function is given.
Int highest_input(const ComposedLayout& layout) {
  return layout.offset() + range_of(modes_of(layout.inner())).highest;
}

// The outer layout, with its last mode as long as the inner one makes it.
Modes outer_modes(const Layout& outer, const ComposedLayout& layout) {
  Modes modes = simplified(modes_of(outer));
  Int last = highest_input(layout);
  for (std::size_t i = 0; i + 1 < modes.size(); ++i) last /= modes[i].extent;
  modes.back().extent = last + 1;
  return modes;
}

Overlap overlap_of(const ComposedLayout& layout) {
  const Modes inner = modes_of(layout.inner());
  const Overlap overlap = overlap_of(inner);
  const auto* outer = std::get_if<Layout>(&layout.outer());
  if (overlap != Overlap::kNo || outer == nullptr) return overlap;
  if (const auto parts = compose(modes_of(*outer), inner); parts && layout.offset() == 0)
    return overlap_of(joined(*parts));
  return overlap_of(outer_modes(*outer, layout)) == Overlap::kNo ? Overlap::kNo
                                                                 : Overlap::kUndecided;
}

// A bound, in elements, on every offset that arises while the layout is evaluated.
Int reach_of(const ComposedLayout& layout) {
  Int reach = std::max({layout.size(), layout.inner().cosize(), highest_input(layout) + 1});
  if (const auto* swizzle = std::get_if<Swizzle>(&layout.outer()); swizzle && swizzle->bits() > 0)
    reach = round_up(reach, swizzle->size());
  if (const auto* outer = std::get_if<Layout>(&layout.outer())) {
    const Layout used = layout_of(outer_modes(*outer, layout));
    reach = std::max({reach, used.size(), used.cosize()});
  }
  return reach;
}

// In elements.
std::vector<RemapStep> steps_of(const ComposedLayout& layout) {
  std::vector<RemapStep> steps{{.modes = simplified(modes_of(layout.inner()))}};
  RemapStep last{.offset = layout.offset()};
  if (const auto* swizzle = std::get_if<Swizzle>(&layout.outer()); swizzle && swizzle->bits() > 0)
    last.swizzle = *swizzle;
  if (const auto* outer = std::get_if<Layout>(&layout.outer()))
    last.modes = simplified(modes_of(*outer));
  if (last != RemapStep{}) steps.push_back(last);
  return steps;
}

// The strides of an offset once each axis is split into `parts`.
PerAxis<Int> split_strides(const PerAxis<Int>& strides, const std::vector<Modes>& parts) {
  PerAxis<Int> split;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    Int stride = strides[axis];
    for (const Mode& part : parts[axis]) {
      split.push_back(stride);
      stride *= part.extent;
    }
  }
  return split;
}

// Turns a step into strides. Returns false, and changes nothing, if no split of the axes can.
bool dissolve(const RemapStep& step, OperandId side, Problem& problem) {
  if (step.offset != 0 || step.modes.empty()) return false;
  PerAxis<Int>& strides = problem.operands[side].strides;
  Modes axes;
  for (std::size_t i = 0; i < strides.size(); ++i) axes.push_back({problem.shape[i], strides[i]});
  const std::optional<std::vector<Modes>> parts = compose(step.modes, axes);
  if (!parts) return false;

  problem.shape.clear();
  strides.clear();
  for (int offset = 0; offset < kMaxOffsets; ++offset)
    problem.strides_of(offset) = split_strides(problem.strides_of(offset), *parts);
  for (const auto& [extent, stride] : joined(*parts)) {
    problem.shape.push_back(extent);
    strides.push_back(stride);
  }
  return true;
}

RemapStep in_bytes(const RemapStep& step, Int bytes) {
  RemapStep scaled{.offset = step.offset * bytes};
  if (const Swizzle& swizzle = step.swizzle; swizzle.bits() > 0) {
    const int extra = std::countr_zero(static_cast<std::uint64_t>(bytes));
    scaled.swizzle = {swizzle.bits(), swizzle.base() + extra, swizzle.shift()};
  }
  if (step.modes.empty()) return scaled;
  Modes modes{{bytes, 1}};
  for (const auto& [extent, stride] : step.modes)
    modes.push_back({extent, checked_product(stride, bytes)});
  scaled.modes = simplified(modes);
  // The last mode's extent does not affect any offset. Setting it to 1 lets all batch sizes share
  // a Class.
  scaled.modes.back().extent = 1;
  return scaled;
}

}  // namespace

std::optional<ComposedLayout> read_layout(std::string_view side, const std::string& text,
                                          const DType& dtype) {
  if (text.empty()) return std::nullopt;
  try {
    const auto [layout, element_bits] = parse_layout(text);
    if (element_bits != 0 && element_bits != 8 * dtype.bytes) {
      reject("its pointer is to elements of {} bits, but {} has {}", element_bits, dtype.name,
             8 * dtype.bytes);
    }
    if (reach_of(layout) > kMaxSpanBytes / dtype.bytes)
      reject("it reaches over more than the limit of 2^48 bytes");
    return layout;
  } catch (const Error& error) {
    std::string_view why = error.what();
    if (constexpr std::string_view kField = "layout: "; why.starts_with(kField))
      why.remove_prefix(kField.size());
    reject("{}_layout: {}", side, why);
  }
}

std::vector<Int> shape_of(const ComposedLayout& layout) {
  std::vector<Int> shape;
  for (std::size_t mode = 0; mode < layout.rank(); ++mode) shape.push_back(layout[mode].size());
  return shape;
}

std::vector<Int> index_strides(std::string_view side, const ComposedLayout& layout,
                               std::span<const Int> shape) {
  if (const std::vector<Int> own = shape_of(layout); !std::ranges::equal(own, shape)) {
    reject(
        "{}_layout: its modes have the sizes ({}), but the shape is ({}); each axis takes one "
        "top-level mode",
        side, fmt::join(own, ", "), fmt::join(shape, ", "));
  }
  std::vector<Int> strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), Int{1}, std::multiplies());
  return strides;
}

void check_one_to_one(const ComposedLayout& layout) {
  const Overlap overlap = overlap_of(layout);
  if (overlap == Overlap::kNo) return;
  reject("destination_layout: {} is not one-to-one{}; each element needs its own place",
         in_quotes(to_string(layout)),
         overlap == Overlap::kYes ? "" : " (or is too tangled to show that it is)");
}

void apply_layout(const ComposedLayout& layout, OperandId side, Problem& problem) {
  View& view = problem.operands[side];
  const Int bytes = view.dtype.bytes;
  const OffsetRange range = range_of(layout);
  view.span = {range.lowest * bytes, (range.highest + 1) * bytes};
  for (const RemapStep& step : steps_of(layout)) {
    if (view.remap.empty() && dissolve(step, side, problem)) continue;
    view.remap.steps.push_back(in_bytes(step, bytes));
    view.reach = reach_of(layout) * bytes;
  }
}

}  // namespace permuted
