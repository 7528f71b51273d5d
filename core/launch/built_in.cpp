#include "core/launch/built_in.hpp"

#include <algorithm>
#include <numeric>

#include "core/launch/fast_divisor.hpp"

namespace permuted {
namespace {

// Offsets within a box, and the count of boxes, must fit an int.
constexpr Int kMaxInt = std::numeric_limits<int>::max();
// A small tensor is cut into about this many boxes, so that it has all of a GPU's SMs.
constexpr Int kLeastBoxes = 256;
// A long cut is a multiple of this, so that boxes seldom share a sector.
constexpr Int kCutMultiple = 16;

// Whether the problem's Expression does no more than this kind does.
bool is_of_kind(const Canonical& problem, const BuiltInKind& kind) {
  if (kind.element_bytes != problem.source().element_bytes) return false;
  const std::span<const Node> nodes = problem.stages.expression.nodes();
  if (nodes.empty()) return kind.from == numbers::kNone;
  const auto only_casts = [](const Node& node) {
    return node.kind == Node::Kind::kWiden || node.kind == Node::Kind::kRound;
  };
  const std::size_t steps = kind.from == numbers::kFloat32 ? 1 : 2;
  return nodes.size() == 1 + steps && nodes.front().format == kind.from &&
         nodes.back().format == kind.to && nodes.back().kind == Node::Kind::kRound &&
         std::ranges::all_of(nodes.subspan(1), only_casts);
}

std::optional<std::size_t> kind_for(const Canonical& problem) {
  const Stages& stages = problem.stages;
  if (problem.is_remapped() ||
      stages != Stages{.expression = stages.expression, .has_few_blocks = stages.has_few_blocks})
    return std::nullopt;
  for (std::size_t i = 0; i < kBuiltInKinds.size(); ++i) {
    if (is_of_kind(problem, kBuiltInKinds[i])) return i;
  }
  return std::nullopt;
}

// Innermost first. An axis along which the source repeats counts as outermost.
PerAxis<int> order_on(OperandId side, const Canonical& problem) {
  PerAxis<int> order(problem.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) {
    const Int step = std::abs(problem.axes[axis].strides[side]);
    return std::pair(step == 0 ? kMaxSpanBytes : step, axis);
  });
  return order;
}

boxes::Extent extent_of_count(Int count) {
  const FastDivisor<std::uint32_t, std::uint64_t> divisor(count);
  return {static_cast<unsigned>(count), divisor.magic, divisor.shift};
}

// Grows a box, always on the side whose contiguous run is shorter. Each side grows along its first
// axis that is not yet whole, so at most two axes are cut.
class BoxCutter {
 public:
  BoxCutter(const Canonical& problem, Int capacity)
      : problem_(problem),
        capacity_(capacity),
        orders_{order_on(kSource, problem), order_on(kDestination, problem)},
        box_(problem.axes.size(), 1) {
    for (bool has_grown = true; has_grown;) {
      const OperandId shorter = run_of(kSource) < run_of(kDestination) ? kSource : kDestination;
      has_grown = grow(shorter) || grow(shorter == kSource ? kDestination : kSource);
    }
    for (const OperandId side : {kDestination, kSource}) {
      const int axis = growing_axis(side);
      if (axis >= 0 && std::ranges::count(cuts_, axis) == 0) cuts_.push_back(axis);
    }
  }

  [[nodiscard]] std::optional<boxes::Geometry> geometry() const {
    PerAxis<int> grid_axes = cuts_;
    grid_axes.resize(boxes::kCuts, -1);
    Int count = 1;
    for (const int axis : orders_[kDestination]) {
      count *= boxes_along(axis);
      if (boxes_along(axis) > 1 && std::ranges::count(cuts_, axis) == 0) grid_axes.push_back(axis);
    }
    if (count > kMaxInt || grid_axes.size() > boxes::kMaxGridRank) return std::nullopt;
    boxes::Geometry geometry{.source_origin = problem_.origins[kSource],
                             .destination_origin = problem_.origins[kDestination],
                             .box_elements = static_cast<unsigned>(saturating_product(box_)),
                             .box_count = static_cast<unsigned>(count),
                             .grid_rank = static_cast<unsigned>(grid_axes.size()),
                             .reads = walk_of(kSource),
                             .writes = walk_of(kDestination)};
    geometry.source_origin -= geometry.reads.start;
    geometry.destination_origin -= geometry.writes.start;
    for (std::size_t i = 0; i < grid_axes.size(); ++i) geometry.grid[i] = grid_axis(grid_axes[i]);
    return geometry;
  }

 private:
  [[nodiscard]] Int boxes_along(int axis) const {
    return ceil_div(problem_.axes[axis].extent, box_[axis]);
  }

  // -1 if the box is the whole tensor.
  [[nodiscard]] int growing_axis(OperandId side) const {
    const auto axis =
        std::ranges::find_if(orders_[side], [&](int each) { return boxes_along(each) > 1; });
    return axis == orders_[side].end() ? -1 : *axis;
  }

  [[nodiscard]] Int run_of(OperandId side) const {
    Int bytes = problem_.operands[side].element_bytes;
    for (const int axis : orders_[side]) {
      bytes *= box_[axis];
      if (boxes_along(axis) > 1) break;
    }
    return bytes;
  }

  [[nodiscard]] bool has_narrow_offsets() const {
    return std::ranges::all_of(kSideRows, [&](const OperandRow& row) {
      Int reach = 0;
      for (std::size_t i = 0; i < box_.size(); ++i)
        reach += (box_[i] - 1) * std::abs(problem_.axes[i].strides[row.id]);
      return reach <= kMaxInt;
    });
  }

  bool grow(OperandId side) {
    const int axis = growing_axis(side);
    if (axis < 0) return false;
    const Int extent = problem_.axes[axis].extent;
    const Int before = box_[axis];
    const Int room = capacity_ / (saturating_product(box_) / before);
    Int next = extent <= std::min(3 * before, room) ? extent : std::min(2 * before, room);
    if (next < extent && next > kCutMultiple) next -= next % kCutMultiple;
    if (next <= before) return false;
    box_[axis] = next;
    if (!has_narrow_offsets()) box_[axis] = before;
    return box_[axis] > before;
  }

  [[nodiscard]] boxes::Walk walk_of(OperandId side) const {
    boxes::Walk walk{};
    for (const int axis : orders_[side]) {
      if (box_[axis] == 1) continue;
      Int position_stride = 1;
      for (const int inner : orders_[kDestination]) {
        if (inner == axis) break;
        position_stride *= box_[inner];
      }
      const Int stride = problem_.axes[axis].strides[side];
      if (stride < 0) walk.start -= (box_[axis] - 1) * stride;
      boxes::BoxAxis& entry = walk.axes[walk.rank++];
      entry = {extent_of_count(box_[axis]), static_cast<unsigned>(stride),
               static_cast<unsigned>(position_stride)};
      const Int last_count = problem_.axes[axis].extent - (boxes_along(axis) - 1) * box_[axis];
      for (std::size_t cut = 0; cut < boxes::kCuts; ++cut)
        entry.last_counts[cut] = cut < cuts_.size() && cuts_[cut] == axis ? last_count : box_[axis];
    }
    return walk;
  }

  [[nodiscard]] boxes::GridAxis grid_axis(int axis) const {
    if (axis < 0) return {extent_of_count(1), 0, 0};
    const Axis& given = problem_.axes[axis];
    return {extent_of_count(boxes_along(axis)), given.source_stride() * box_[axis],
            given.destination_stride() * box_[axis]};
  }

  const Canonical& problem_;
  Int capacity_;
  std::array<PerAxis<int>, kSides> orders_;
  PerAxis<Int> box_;
  PerAxis<int> cuts_;
};

}  // namespace

std::optional<Launch> bind_built_in(const Canonical& problem) {
  const std::optional<std::size_t> kind = kind_for(problem);
  if (!kind) return std::nullopt;
  const auto bytes = static_cast<unsigned>(problem.source().element_bytes);
  const Int rounds = std::clamp<Int>(problem.elements() / (kLeastBoxes * boxes::kThreads), 1,
                                     boxes::rounds_for(bytes));
  const std::optional<boxes::Geometry> geometry =
      BoxCutter(problem, rounds * boxes::kThreads).geometry();
  if (!geometry) return std::nullopt;
  Launch launch{.entry = *kind,
                .blocks = geometry->box_count,
                .threads = boxes::kThreads,
                .shared_bytes = boxes::cell_of(boxes::rounds_for(bytes) * boxes::kThreads, bytes) *
                                boxes::cell_bytes_for(bytes)};
  if (problem.max_blocks > 0) launch.blocks = std::min<Int>(launch.blocks, problem.max_blocks);
  launch.add_pointer(kSource);
  launch.add_pointer(kDestination);
  launch.add_struct(*geometry);
  return launch;
}

}  // namespace permuted
