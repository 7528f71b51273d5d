#include "core/expression/expression.hpp"

#include <bit>

#include "core/base/error.hpp"
#include "expression/operations.cuh"

namespace permuted {
namespace {

template <class... Operations>
constexpr auto names_in(operations::List<Operations...>) {
  return std::array{std::string_view(Operations::kName)...};
}

constexpr auto kOperationNames = names_in(operations::All());

}  // namespace

Expression::Expression(std::string name, std::vector<Node> nodes, NodeIds results) {
  Tape tape{std::move(name), std::move(nodes), std::move(results)};
  for (const Node& node : tape.nodes) {
    if (node.kind == Node::Kind::kRead) tape.read |= 1U << node.index;
  }
  tape_ = std::make_shared<const Tape>(std::move(tape));
}

int Expression::further_inputs() const {
  return empty() ? 0 : static_cast<int>(std::bit_width(tape_->read >> kSides));
}

bool Expression::is_wide() const {
  return std::ranges::any_of(nodes(), [&](const Node& node) {
    if (node.operands.empty()) return false;
    const Format format = nodes()[node.operands.back()].format;
    return format == numbers::kExact || bytes_of(format) == 8;
  });
}

NodeId TapeWriter::widen(NodeId value, Format format) {
  if (format_of(value) == format) return value;
  return add({.kind = Node::Kind::kWiden, .format = format, .operands = {value}});
}

NodeId TapeWriter::round(NodeId value, Format format, bool saturates) {
  return add({.kind = Node::Kind::kRound,
              .format = format,
              .saturates = saturates && can_saturate(format),
              .operands = {value}});
}

NodeId TapeWriter::apply(std::string_view operation, const NodeIds& operands) {
  const auto* found = std::ranges::find(kOperationNames, operation);
  if (found == kOperationNames.end()) fail(Code::kInternal, "there is no operation {}", operation);
  return add({.kind = Node::Kind::kOperation,
              .format = format_of(operands.front()),
              .index = static_cast<int>(found - kOperationNames.begin()),
              .operands = operands});
}

NodeId TapeWriter::add(const Node& node) {
  const auto id = static_cast<NodeId>(std::ranges::find(nodes_, node) - nodes_.begin());
  if (id == std::ssize(nodes_)) nodes_.push_back(node);
  return id;
}

Expression TapeWriter::finish(std::string name, NodeIds results) && {
  return Expression(std::move(name), std::move(nodes_), std::move(results));
}

// No integer passes through a type that cannot hold it.
Format format_for_cast(Format from, Format to) {
  if (is_integer(from) && (is_integer(to) || bytes_of(from) == 8))
    return from == numbers::kUint64 ? from : numbers::kInt64;
  return needs_double(from) ? numbers::kFloat64 : numbers::kFloat32;
}

std::span<const std::string_view> all_operations() { return kOperationNames; }

}  // namespace permuted
