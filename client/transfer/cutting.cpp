#include "client/transfer/cutting.hpp"

#include <numeric>
#include <utility>

namespace permuted {
namespace {

// So many elements in a row fill a sector of the GPU's memory, whatever their type.
constexpr Int kRunOnGpu = 32;

bool is_narrower_across_link(const Problem& problem, OperandId staged) {
  const Expression& expression = problem.stages.expression;
  if (staged >= kSides || !expression.reads_only_source() || !expression.is_exact()) return false;
  for (OperandId id = kSides; id < kStridedOperands; ++id) {
    if (problem.operands[id].has_memory()) return false;
  }
  const OperandId other = staged == kSource ? kDestination : kSource;
  return problem.operands[other].dtype.bytes < problem.operands[staged].dtype.bytes;
}

}  // namespace

Cutting::Cutting(const Problem& problem, OperandSet staged, Int slot_bytes)
    : problem_(problem), shape_(problem.shape) {
  if (shape_.empty()) shape_.push_back(1);
  for (OperandId id = 0; id < kStridedOperands; ++id) {
    if (!problem.operands[id].has_memory()) continue;
    strides_[id] = problem.operands[id].strides;
    strides_[id].resize(shape_.size());
    if (staged[id]) staged_.push_back(id);
  }
  std::ranges::stable_sort(staged_, std::greater(),
                           [&](OperandId id) { return problem.operands[id].span.bytes(); });
  computes_on_host_ = staged_.size() == 1 && is_narrower_across_link(problem, staged_[0]);

  order_ = order_in(staged_[0]);
  box_.assign(shape_.size(), 1);
  grow(order_in(staged_[0] == kDestination ? kSource : kDestination)[0], kRunOnGpu, slot_bytes);
  for (const std::size_t axis : order_) grow(axis, shape_[axis], slot_bytes);
}

// Innermost first, and last those along which it is broadcast.
PerAxis<std::size_t> Cutting::order_in(OperandId id) const {
  PerAxis<std::size_t> order(shape_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::pair(strides_[id][axis] == 0, std::abs(strides_[id][axis]));
  });
  return order;
}

// A part of an axis is a multiple of a run, so that all boxes are aligned alike.
void Cutting::grow(std::size_t axis, Int most, Int slot_bytes) {
  const auto fits = [&](Int extent) {
    PerAxis<Int> shape = box_;
    shape[axis] = extent;
    const InSlot last = lay_out(shape).staged.back();
    return last.position + last.bytes <= slot_bytes;
  };
  Int extent = std::min(most, shape_[axis]);
  if (!fits(extent)) {
    for (Int too_large = std::exchange(extent, box_[axis]); too_large - extent > 1;) {
      const Int middle = std::midpoint(extent, too_large);
      (fits(middle) ? extent : too_large) = middle;
    }
    if (extent > kRunOnGpu) extent -= extent % kRunOnGpu;
  }
  box_[axis] = std::max(box_[axis], extent);
}

CutBox Cutting::lay_out(const PerAxis<Int>& shape) const {
  CutBox box{shape};
  Int position = 0;
  for (const OperandId id : staged_) {
    const OperandId typed_as = !computes_on_host_ ? id : id == kSource ? kDestination : kSource;
    InSlot part{id, problem_.operands[typed_as].dtype, shape, PerAxis<Int>(shape.size()), position,
                0};
    Int elements = 1;
    for (const std::size_t axis : order_in(id)) {
      if (strides_[id][axis] == 0) part.shape[axis] = 1;
      if (part.shape[axis] > 1) part.strides[axis] = elements;
      elements *= part.shape[axis];
    }
    part.bytes = elements * part.dtype.bytes;
    position += round_up(part.bytes, kFullAlignment);
    box.staged.push_back(std::move(part));
  }
  return box;
}

Int Cutting::count() const {
  Int boxes = 1;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis)
    boxes *= ceil_div(shape_[axis], box_[axis]);
  return boxes;
}

CutBox Cutting::at(Int index) const {
  PerAxis<Int> corner(shape_.size());
  PerAxis<Int> shape(shape_.size());
  for (const std::size_t axis : order_) {
    const Int boxes = ceil_div(shape_[axis], box_[axis]);
    corner[axis] = index % boxes * box_[axis];
    shape[axis] = std::min(box_[axis], shape_[axis] - corner[axis]);
    index /= boxes;
  }
  CutBox box = lay_out(shape);
  for (OperandId id = 0; id < kStridedOperands; ++id) {
    const Int elements =
        std::inner_product(strides_[id].begin(), strides_[id].end(), corner.begin(), Int{0});
    box.offsets[id] = elements * problem_.operands[id].dtype.bytes;
  }
  return box;
}

}  // namespace permuted
