#include "pieces.hpp"

#include <algorithm>
#include <numeric>

#include "casts.hpp"

namespace permuted::python {
namespace {

using torch::View;
using Ints = std::vector<std::int64_t>;

// Each rolled axis doubles the launches.
constexpr std::size_t kMaxRolledAxes = 4;

// Where a box lies in a tensor, in elements.
struct Placement {
  Ints strides;
  std::int64_t offset = 0;

  explicit Placement(const View& view) : strides(view.strides.begin(), view.strides.end()) {}
};

// The same box in an input and in the result.
struct Box {
  Ints shape;
  Placement source;
  Placement destination;

  Box(const View& from, const View& to)
      : shape(from.shape.begin(), from.shape.end()), source(from), destination(to) {}
};

Piece piece_of(Box box, std::size_t input, const View& from, const View& to) {
  Piece piece{input, box.source.offset * from.type->bytes, box.destination.offset * to.type->bytes};
  Ints axes(box.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  piece.permutation = {.shape = std::move(box.shape),
                       .axes = std::move(axes),
                       .source_strides = std::move(box.source.strides),
                       .destination_strides = std::move(box.destination.strides),
                       .source_alignment = alignment_at(from, piece.source_offset),
                       .destination_alignment = alignment_at(to, piece.destination_offset)};
  describe_cast(*from.type, *to.type, from.device, piece.permutation);
  return piece;
}

std::optional<std::size_t> index_of_axis(std::int64_t axis, const View& view) {
  const std::int64_t rank = std::ssize(view.shape);
  if (axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

bool are_alike(const View& source, const View& result) {
  return source.type == result.type && std::ranges::equal(source.shape, result.shape);
}

// Cuts each box into the part that moves up by `shift`, and the part that wraps around.
std::vector<Box> rolled(const std::vector<Box>& boxes, std::size_t axis, std::int64_t shift) {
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

const std::byte* end_of(const View& view) {
  std::int64_t last = 0;
  for (std::size_t i = 0; i < view.shape.size(); ++i) last += (view.shape[i] - 1) * view.strides[i];
  return view.data + (last + 1) * view.type->bytes;
}

}  // namespace

Pieces pieces_of_copy(const View& source, const View& destination) {
  if (source.shape.size() > destination.shape.size()) return {};
  Box box(destination, destination);
  std::ranges::fill(box.source.strides, 0);
  const std::size_t new_axes = destination.shape.size() - source.shape.size();
  for (std::size_t i = 0; i < source.shape.size(); ++i) {
    if (source.shape[i] == 1) continue;
    if (source.shape[i] != box.shape[new_axes + i]) return {};
    box.source.strides[new_axes + i] = source.strides[i];
  }
  return {piece_of(std::move(box), 0, source, destination)};
}

Pieces pieces_of_cat(std::span<const View> inputs, std::int64_t axis, const View& result) {
  const std::optional<std::size_t> joined = index_of_axis(axis, result);
  if (!joined) return {};
  Pieces pieces;
  std::int64_t filled = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (elements_of(inputs[i].shape) == 0) continue;
    if (inputs[i].type != result.type || inputs[i].shape.size() != result.shape.size()) return {};
    Box box(inputs[i], result);
    box.destination.offset = filled * result.strides[*joined];
    filled += box.shape[*joined];
    pieces.push_back(piece_of(std::move(box), i, inputs[i], result));
  }
  return filled == result.shape[*joined] ? pieces : Pieces();
}

Pieces pieces_of_flip(const View& source, IntSpan axes, const View& result) {
  if (!are_alike(source, result)) return {};
  Box box(source, result);
  for (const std::int64_t given : axes) {
    const std::optional<std::size_t> axis = index_of_axis(given, source);
    if (!axis) return {};
    box.source.offset += (box.shape[*axis] - 1) * box.source.strides[*axis];
    box.source.strides[*axis] *= -1;
  }
  return {piece_of(std::move(box), 0, source, result)};
}

Pieces pieces_of_roll(const View& source, IntSpan shifts, IntSpan axes, const View& result) {
  if (!are_alike(source, result) || shifts.size() != axes.size() || axes.size() > kMaxRolledAxes)
    return {};
  // An axis may be named twice.
  Ints totals(source.shape.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::optional<std::size_t> axis = index_of_axis(axes[i], source);
    if (!axis) return {};
    const std::int64_t extent = source.shape[*axis];
    totals[*axis] = (totals[*axis] + shifts[i] % extent + extent) % extent;
  }
  std::vector boxes{Box(source, result)};
  for (std::size_t axis = 0; axis < totals.size(); ++axis) {
    if (totals[axis] != 0) boxes = rolled(boxes, axis, totals[axis]);
  }
  Pieces pieces;
  for (Box& box : boxes) pieces.push_back(piece_of(std::move(box), 0, source, result));
  return pieces;
}

std::int64_t run_of(const Permutation& permutation) {
  const Ints& shape = permutation.shape;
  std::int64_t run = 1;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] > 1 && permutation.source_strides[i] == run &&
          permutation.destination_strides[i] == run) {
        run *= shape[i];
        has_grown = true;
      }
    }
  }
  return run;
}

bool is_transpose(const Permutation& permutation) {
  const auto has_run = [&](const Ints& strides) {
    for (std::size_t i = 0; i < strides.size(); ++i) {
      if (permutation.shape[i] > 1 && strides[i] == 1) return true;
    }
    return false;
  };
  return has_run(permutation.source_strides) && has_run(permutation.destination_strides) &&
         run_of(permutation) == 1;
}

std::int64_t elements_of(IntSpan shape) {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t alignment_at(const View& view, std::int64_t offset) {
  constexpr std::uintptr_t kFreshAlignment = 256;
  const auto start = view.device == torch::kHost ? 0 : reinterpret_cast<std::uintptr_t>(view.data);
  const std::uintptr_t bits = (start + offset) | kFreshAlignment;
  return static_cast<std::int64_t>(bits & -bits);
}

bool spans_meet(const View& first, const View& second) {
  return first.data < end_of(second) && second.data < end_of(first);
}

}  // namespace permuted::python
