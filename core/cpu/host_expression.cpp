#include "core/cpu/host_expression.hpp"

#include <cstring>

#include "core/cpu/narrow_integers.hpp"

namespace permuted {
namespace {

Int width_of(Format format) {
  return format == numbers::kExact ? sizeof(numbers::Exact) : bytes_of(format);
}

void repeat(const void* element, Int bytes, Int count, std::byte* to) {
  std::memcpy(to, element, bytes);
  for (Int done = bytes; done < count * bytes; done *= 2)
    std::memcpy(to + done, to, std::min(done, count * bytes - done));
}

}  // namespace

HostExpression::HostExpression(const Canonical& problem)
    : problem_(problem),
      tape_(with_narrow_integers(problem.stages.expression)),
      nodes_(tape_.nodes),
      values_(nodes_.size()) {
  const Int most = std::min(kMaxCount, problem.elements());
  Int bytes = 0;
  for (const Node& node : nodes_) {
    functions_.push_back(node.operands.empty()
                             ? nullptr
                             : vectors::row_function(node, nodes_[node.operands.back()].format));
    starts_.push_back(bytes);
    bytes += round_up(most * width_of(node.format), vectors::kCacheLineBytes);
  }
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  rows_ = std::make_unique_for_overwrite<std::byte[]>(bytes + vectors::kCacheLineBytes);
  const auto lag = static_cast<Int>((0 - reinterpret_cast<std::uintptr_t>(rows_.get())) %
                                    vectors::kCacheLineBytes);
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    starts_[id] += lag;
    values_[id] = row_of(id);
  }
  fill_constant_rows(most);
}

void HostExpression::fill_constant_rows(Int count) {
  std::vector<bool> is_constant;
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = nodes_[id];
    is_constant.push_back(
        node.kind != Node::Kind::kRead &&
        std::ranges::all_of(node.operands, [&](NodeId each) { return is_constant[each]; }));
    if (node.kind == Node::Kind::kNumber) {
      repeat(&problem_.values.numbers[node.index], width_of(node.format), count, row_of(id));
    } else if (is_constant[id]) {
      std::exchange(functions_[id], nullptr)(operands_of(node), count, row_of(id));
    }
  }
}

vectors::Rows HostExpression::operands_of(const Node& node) const {
  vectors::Rows rows{};
  for (std::size_t i = 0; i < node.operands.size(); ++i) rows[i] = values_[node.operands[i]];
  return rows;
}

std::array<std::int32_t, 2> HostExpression::lines_of(NodeId real, NodeId imaginary) const {
  return {static_cast<std::int32_t>(starts_[real]), static_cast<std::int32_t>(starts_[imaginary])};
}

// The node of a real part reads the imaginary one too. A tape has both, in that order.
void HostExpression::read(NodeId id, Int count, const std::byte* elements, Int element_bytes) {
  const Int bytes = width_of(nodes_[id].format);
  if (element_bytes == bytes) {
    values_[id] = elements;
  } else if (nodes_[id].part == 0) {
    Node imaginary = nodes_[id];
    imaginary.part = 1;
    const auto other = static_cast<NodeId>(std::ranges::find(nodes_, imaginary) - nodes_.begin());
    vectors::split(bytes, lines_of(id, other), count, elements, rows_.get());
  }
}

void HostExpression::start_run(const HostBases& bases, const Offsets& corner,
                               std::span<const Axis> axes) {
  for (OperandId id = kSides; id < kSides + problem_.stages.expression.further_inputs(); ++id) {
    if (problem_.operands[id].element_bytes > 0) find_run(id, bases[id] + corner[id], axes);
  }
}

void HostExpression::find_run(OperandId id, const std::byte* first, std::span<const Axis> axes) {
  InputRun& run = runs_[id];
  if (first == run.first && std::ranges::equal(axes, run.axes)) return;
  const Int bytes = problem_.operands[id].element_bytes;
  Int count = 1;
  bool is_dense = true;
  bool varies = false;
  for (const Axis& axis : axes) {
    is_dense &= axis.strides[id] == count * bytes;
    varies |= axis.strides[id] != 0;
    count *= axis.extent;
  }
  run.step = varies ? bytes : 0;
  run.dense = first;
  run.first = is_dense ? nullptr : first;
  if (is_dense) return;
  run.axes.assign(axes.begin(), axes.end());
  if (!varies) count = std::min(count, kMaxCount);
  run.copy.resize(count * bytes);
  run.dense = run.copy.data();
  if (!varies) return repeat(first, bytes, count, run.copy.data());
  Box box;
  for (Int stride = bytes; const Axis& axis : axes)
    box.push_back({axis.extent, {axis.strides[id], std::exchange(stride, stride * axis.extent)}});
  copy_box(run.copy.data(), first, box, bytes);
}

void HostExpression::evaluate(Int position, Int count, const std::byte* source,
                              const std::byte* old, std::byte* to) {
  const NodeIds& results = tape_.results;
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = nodes_[id];
    if (node.kind == Node::Kind::kRead) {
      const OperandId own = problem_.stages.traded(node.index);
      const std::byte* elements = own == kSource ? source
                                  : own == kDestination
                                      ? old
                                      : runs_[own].dense + position * runs_[own].step;
      read(id, count, elements, problem_.operands[own].element_bytes);
    } else if (functions_[id] != nullptr) {
      std::byte* row = results.size() == 1 && results[0] == id ? to : row_of(id);
      functions_[id](operands_of(node), count, row);
      values_[id] = row;
    }
  }
  const Int bytes = width_of(nodes_[results[0]].format);
  if (results.size() == 1) {
    if (values_[results[0]] != to) std::memcpy(to, values_[results[0]], count * bytes);
    return;
  }
  for (const NodeId part : results) {
    if (values_[part] != row_of(part)) std::memcpy(row_of(part), values_[part], count * bytes);
  }
  vectors::join(bytes, lines_of(results[0], results[1]), count, rows_.get(), to);
}

}  // namespace permuted
