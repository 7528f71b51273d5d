#include "moves.hpp"

#include <bit>
#include <cmath>

#include "boxes.hpp"
#include "formula.hpp"
#include "glances.hpp"

namespace permuted::python {
namespace {

// PyTorch turns the bytes of a bool into 0 or 1 on some paths, and not on others.
bool is_moved(const View& source, const View& result) {
  return source.type == result.type && result.type->kind != ElementType::kBool;
}

std::optional<std::size_t> index_of_axis(Int axis, const Ints& shape) {
  const Int rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

// The call with other tensors, of the result's type, and other arguments after the first.
Samples moved_sample(const Call& real, const Views& results, const std::vector<Ints>& shapes,
                     const std::vector<Argument>& arguments) {
  Call call{.form = real.form, .arguments = {Arrays{0, shapes.size()}}};
  for (const Ints& shape : shapes) call.arrays.push_back(sample_like(results[0], shape, 3));
  call.arguments.insert(call.arguments.end(), arguments.begin(), arguments.end());
  return {sample_of(std::move(call), results)};
}

// ---- copy_

bool is_known_cast(const ElementType& from, const ElementType& to) {
  const auto is_float = [](const ElementType& type) {
    return type.kind == ElementType::kFloat && type.bytes <= 4;
  };
  return (is_float(from) || from.name == "uint8") && is_float(to);
}

Pieces cut_copy(const Call& call, const Views& results) {
  const View& source = call.arrays[1];
  const View& result = results[0];
  // Across the link PyTorch casts on either side, and then comes back here with the copy itself.
  if (!is_moved(source, result) &&
      (call.is_transfer() || !is_known_cast(*source.type, *result.type)))
    return {};
  Box box(result, result);
  std::ranges::fill(box.source.strides, 0);
  const std::size_t new_axes = result.shape.size() - source.shape.size();
  for (std::size_t i = 0; i < source.shape.size(); ++i) {
    if (source.shape[i] != 1) box.source.strides[new_axes + i] = source.strides[i];
  }
  return only(piece_of(box, call, 1, result));
}

// PyTorch has one kernel for dense tensors, one for strided ones, and may have one that transposes.
Samples samples_of_copy(const Call& real, const Views& results) {
  const View& source = real.arrays[1];
  const Int rows = source.type == results[0].type ? 64 : source.type->bytes == 4 ? 9 * 64 : 2 * 64;
  const Ints shape{rows, kSampleBlock / 64};
  Samples samples;
  for (const Ints& strides : {Ints{shape[1], 1}, Ints{shape[1] + 3, 1}, Ints{1, rows}}) {
    Call call = real;
    call.arrays = {sample_like(results[0], shape), sample_like(source, shape)};
    call.arrays[1].strides = strides;
    samples.push_back(sample_of(std::move(call), results));
  }
  return samples;
}

// ---- cat

// PyTorch passes over such an input, whatever the others' shapes are. A cache starts as one.
bool is_skipped(const View& input) { return input.shape == Ints{0}; }

std::optional<Outline> outline_of_cat(const Call& call) {
  const auto first = std::ranges::find_if_not(call.arrays, is_skipped);
  if (first == call.arrays.end()) return std::nullopt;
  const std::optional<std::size_t> axis = index_of_axis(call.integers(1)[0], first->shape);
  if (!axis) return std::nullopt;
  Ints shape = first->shape;
  Int total = 0;
  for (const View& input : call.arrays) {
    if (is_skipped(input)) continue;
    if (input.shape.size() != shape.size()) return std::nullopt;
    total += shape[*axis] = input.shape[*axis];
    if (input.shape != shape) return std::nullopt;
  }
  shape[*axis] = total;
  return Outline{{shape}, call.integers(1)};
}

Pieces cut_cat(const Call& call, const Views& results) {
  const View& result = results[0];
  const std::size_t axis = index_of_axis(call.integers(1)[0], result.shape).value_or(0);
  // A type that an empty input has may count for the result's, or refuse an `out`.
  const auto is_of_other_type = [&](const View& input) {
    return !is_moved(input, result) && (call.out || elements_of(input) > 0);
  };
  if (std::ranges::any_of(call.arrays, is_of_other_type)) return {};
  Pieces pieces;
  pieces.reserve(call.arrays.size());
  Int filled = 0;
  for (std::size_t i = 0; i < call.arrays.size(); ++i) {
    if (elements_of(call.arrays[i]) == 0) continue;
    Box box(call.arrays[i], result);
    box.destination.offset = filled * result.strides[axis];
    filled += box.shape[axis];
    pieces.push_back(piece_of(box, call, i, result));
  }
  return in_lists(std::move(pieces));
}

Samples samples_of_cat(const Call& real, const Views& results) {
  return moved_sample(real, results, {{16, 5, 64}, {16, 2, 64}}, {Ints{-2}});
}

// ---- flip and roll

// Empty if one is out of range.
Ints axes_in(const Call& call, std::size_t argument) {
  Ints axes;
  for (const Int given : call.integers(argument)) {
    const std::optional<std::size_t> axis = index_of_axis(given, call.arrays[0].shape);
    if (!axis) return {};
    axes.push_back(static_cast<Int>(*axis));
  }
  return axes;
}

// An axis that is named twice is PyTorch's to refuse, at the pattern's first call.
std::optional<Outline> outline_of_flip(const Call& call) {
  const Ints axes = axes_in(call, 1);
  return axes.empty() ? std::nullopt : std::optional(Outline{{call.arrays[0].shape}, axes});
}

Pieces cut_flip(const Call& call, const Views& results) {
  if (!is_moved(call.arrays[0], results[0])) return {};
  Box box(call.arrays[0], results[0]);
  for (const Int axis : axes_in(call, 1)) {
    box.source.offset += (box.shape[axis] - 1) * box.source.strides[axis];
    box.source.strides[axis] *= -1;
  }
  return only(piece_of(box, call, 0, results[0]));
}

Samples samples_of_flip(const Call& real, const Views& results) {
  return moved_sample(real, results, {{16, 5, 64}}, {Ints{0, -1}});
}

Int shift_within(Int shift, Int extent) { return (shift % extent + extent) % extent; }

// With no axes, PyTorch rolls the flattened tensor, and that call comes back here.
std::optional<Outline> outline_of_roll(const Call& call) {
  constexpr std::size_t kMaxAxes = 4;  // Each doubles the pieces.
  const Ints axes = axes_in(call, 2);
  if (axes.empty() || axes.size() > kMaxAxes || axes.size() != call.integers(1).size())
    return std::nullopt;
  Outline outline{{call.arrays[0].shape}, axes};
  // On the host it joins two slices, and an extent of 0 or 1 may change their memory format.
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Int extent = call.arrays[0].shape[axes[i]];
    const Int shift = shift_within(call.integers(1)[i], extent);
    outline.traits.insert(outline.traits.end(),
                          {std::min<Int>(shift, 2), std::min<Int>(extent - shift, 2)});
  }
  return outline;
}

// Cuts each box into the part that moves up by `shift`, and the part that wraps around.
std::vector<Box> rolled(const std::vector<Box>& boxes, std::size_t axis, Int shift) {
  std::vector<Box> parts;
  for (const Box& box : boxes) {
    Box moved = box;
    moved.shape[axis] -= shift;
    moved.destination.offset += shift * box.destination.strides[axis];
    Box wrapped = box;
    wrapped.shape[axis] = shift;
    wrapped.source.offset += moved.shape[axis] * box.source.strides[axis];
    parts.insert(parts.end(), {moved, wrapped});
  }
  return parts;
}

Pieces cut_roll(const Call& call, const Views& results) {
  const View& source = call.arrays[0];
  if (!is_moved(source, results[0])) return {};
  // An axis may be named twice.
  Ints totals(source.shape.size());
  for (std::size_t i = 0; const Int axis : axes_in(call, 2))
    totals[axis] += shift_within(call.integers(1)[i++], source.shape[axis]);
  std::vector boxes{Box(source, results[0])};
  for (std::size_t axis = 0; axis < totals.size(); ++axis) {
    if (const Int shift = totals[axis] % source.shape[axis]) boxes = rolled(boxes, axis, shift);
  }
  Pieces pieces;
  for (const Box& box : boxes) pieces.push_back(piece_of(box, call, 0, results[0]));
  return in_lists(std::move(pieces));
}

Samples samples_of_roll(const Call& real, const Views& results) {
  return moved_sample(real, results, {{16, 5, 64}}, {Ints{3, -1}, Ints{0, 2}});
}

// ---- constant_pad_nd

// A negative count crops.
struct Padding {
  Int before = 0;
  Int after = 0;
};

Padding padding_along(std::size_t axis, const Call& call) {
  const Ints& counts = call.integers(1);
  const std::size_t first = 2 * (call.arrays[0].shape.size() - 1 - axis);
  return first < counts.size() ? Padding{counts[first], counts[first + 1]} : Padding{};
}

std::optional<Outline> outline_of_pad(const Call& call) {
  constexpr Int kMostCount = Int{1} << 40;
  const Ints& counts = call.integers(1);
  Outline outline{{call.arrays[0].shape}};
  Ints& shape = outline.shapes[0];
  // With nothing to add, PyTorch clones a slice, and that copy comes back here.
  if (counts.empty() || counts.size() % 2 != 0 || counts.size() > 2 * shape.size() ||
      std::ranges::max(counts) <= 0 || std::ranges::max(counts) > kMostCount ||
      std::ranges::min(counts) < -kMostCount)
    return std::nullopt;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = padding_along(axis, call);
    if (shape[axis] + std::min<Int>(before, 0) + std::min<Int>(after, 0) <= 0) return std::nullopt;
    shape[axis] += before + after;
  }
  return outline;
}

// Our padding follows the elements. So what comes before them along an axis is a piece of its own,
// which has no elements.
Pieces cut_pad(const Call& call, const Views& results) {
  const View& result = results[0];
  Number given = *call.number(2);
  // F.pad passes any value as a real one.
  if (!given.integer && std::abs(given.real) < 0x1p53 &&
      result.type->kind == ElementType::kInteger && given.real == std::floor(given.real))
    given.integer = static_cast<Int>(given.real);
  const std::optional<Number> fill = as_number_of(*result.type, given);
  if (!is_moved(call.arrays[0], result) || !fill) return {};
  Pieces pieces;
  Box rest(call.arrays[0], result);
  Ints room = result.shape;
  const auto add = [&](const Box& box, const Ints& padded_shape) {
    auto& move = std::get<Permutation>(pieces.emplace_back(piece_of(box, call, 0, result)).request);
    move.padded_shape.assign(padded_shape.begin(), padded_shape.end());
    move.fill = fill->real;
  };
  for (std::size_t axis = 0; axis < room.size(); ++axis) {
    const auto [before, after] = padding_along(axis, call);
    rest.shape[axis] += std::min<Int>(before, 0) + std::min<Int>(after, 0);
    rest.source.offset -= std::min<Int>(before, 0) * rest.source.strides[axis];
    if (before <= 0) continue;
    Box margin = rest;
    margin.shape = room;
    margin.shape[axis] = before;
    const Ints padded_shape = margin.shape;
    margin.shape[axis] = 0;
    add(margin, padded_shape);
    room[axis] -= before;
    rest.destination.offset += before * result.strides[axis];
  }
  add(rest, room);
  return pieces;
}

Samples samples_of_pad(const Call& real, const Views& results) {
  return moved_sample(real, results, {{16, 5, 64}},
                      {Ints{1, 2, -1, 3}, sample_number(*real.number(2), *results[0].type, 0)});
}

// ---- upsample_nearest

// PyTorch finds each source index by a product of floats, which for some factors is off by one.
bool repeats_evenly(Int extent, Int factor) {
  constexpr Int kMostExtent = 1 << 14;
  if (extent * factor > kMostExtent) return false;
  if (std::has_single_bit(static_cast<std::uint64_t>(factor))) return true;
  const float scale = 1 / static_cast<float>(factor);
  const auto source_of = [&](Int index) {
    return static_cast<Int>(static_cast<float>(index) * scale);
  };
  for (Int i = 0; i < extent; ++i) {
    if (source_of(i * factor) != i || source_of(i * factor + factor - 1) != i) return false;
  }
  return true;
}

std::optional<Outline> outline_of_upsampling(const Call& call) {
  const Ints& sizes = call.integers(1);
  if (sizes.size() + 2 != call.arguments.size()) return std::nullopt;
  Outline outline{{call.arrays[0].shape}};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    Int& extent = outline.shapes[0][2 + i];
    if (extent == 0 || sizes[i] % extent != 0) return std::nullopt;
    const Int factor = sizes[i] / extent;
    const Number* scale = call.number(2 + i);
    if ((scale != nullptr && scale->real != static_cast<double>(factor)) ||
        !repeats_evenly(extent, factor))
      return std::nullopt;
    extent = sizes[i];
    outline.traits.push_back(std::min<Int>(factor, 2));
  }
  return outline;
}

// Each factor is an axis along which the source is broadcast.
Pieces cut_upsampling(const Call& call, const Views& results) {
  const View& result = results[0];
  if (!is_moved(call.arrays[0], result)) return {};
  Box box(call.arrays[0], result);
  for (std::size_t axis = 2; axis < result.shape.size(); ++axis) {
    const Int factor = result.shape[axis] / box.shape[axis];
    box.shape.push_back(factor);
    box.source.strides.push_back(0);
    box.destination.strides.push_back(result.strides[axis]);
    box.destination.strides[axis] *= factor;
  }
  return only(piece_of(box, call, 0, result));
}

Samples samples_of_upsampling(const Call& real, const Views& results) {
  const std::size_t axes = real.integers(1).size();
  Ints shape{2, 8};
  shape.resize(2 + axes, 7);
  std::vector<Argument> arguments{Ints(axes, 21)};
  arguments.resize(1 + axes);
  return moved_sample(real, results, {shape}, arguments);
}

}  // namespace

const Operator kCopy{glance_at_copy, outline_of_broadcast, cut_copy, samples_of_copy, false, true};
const Operator kCat{glance_at_cat, outline_of_cat, cut_cat, samples_of_cat};
const Operator kFlip{glance_at_input, outline_of_flip, cut_flip, samples_of_flip};
const Operator kRoll{glance_at_input, outline_of_roll, cut_roll, samples_of_roll};
const Operator kConstantPad{glance_at_input, outline_of_pad, cut_pad, samples_of_pad};
const Operator kUpsampleNearest{glance_at_upsampling, outline_of_upsampling, cut_upsampling,
                                samples_of_upsampling};

}  // namespace permuted::python
