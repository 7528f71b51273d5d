#include "core/cpu/narrow_integers.hpp"

#include <optional>

namespace permuted {
namespace {

// Whether the low bits of its result depend only on the low bits of its operands.
bool is_modular(const Node& node) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Add", "Subtract", "Multiply", "Negate", "And", "Or", "Not"});
  return node.kind == Node::Kind::kOperation && node.format == numbers::kInt64 &&
         std::ranges::count(kNames, all_operations()[node.index]) > 0;
}

// A node with the low bits of an int64, if one can be had for nothing.
std::optional<NodeId> low_bits_of(NodeId id, Format format, std::vector<Node>& nodes) {
  const Node wide = nodes[id];
  if (wide.kind == Node::Kind::kWiden && nodes[wide.operands[0]].format == format)
    return wide.operands[0];
  if (wide.kind != Node::Kind::kNumber) return std::nullopt;
  nodes.push_back({Node::Kind::kNumber, format, wide.index});
  return static_cast<NodeId>(nodes.size() - 1);
}

// `nodes` are those before it, and may gain some.
Node narrowed(const Node& node, std::vector<Node>& nodes) {
  const bool wraps = node.kind == Node::Kind::kRound && !node.saturates &&
                     is_integer(node.format) && node.format != numbers::kBool &&
                     bytes_of(node.format) < 8;
  if (!wraps || !is_modular(nodes[node.operands[0]])) return node;
  Node operation = nodes[node.operands[0]];
  operation.format = node.format;
  for (NodeId& operand : operation.operands) {
    const std::optional<NodeId> low = low_bits_of(operand, node.format, nodes);
    if (!low) return node;
    operand = *low;
  }
  return operation;
}

}  // namespace

Tape with_narrow_integers(const Expression& expression) {
  Tape tape{.results = expression.results()};
  std::vector<NodeId> places;
  for (Node node : expression.nodes()) {
    for (NodeId& operand : node.operands) operand = places[operand];
    node = narrowed(node, tape.nodes);
    places.push_back(static_cast<NodeId>(tape.nodes.size()));
    tape.nodes.push_back(node);
  }
  for (NodeId& result : tape.results) result = places[result];
  return pruned(tape);
}

}  // namespace permuted
