#include "core/lower/hoisting.hpp"

#include <optional>

#include "core/base/error.hpp"
#include "core/cpu/vectors/vectors.hpp"

namespace permuted {
namespace {

using KnownBits = std::vector<std::optional<numbers::Word>>;

// `known` has the nodes before this one.
std::optional<numbers::Word> work_out(const Node& node, const TypedTape& typed,
                                      const KnownBits& known) {
  if (node.kind == Node::Kind::kRead) return std::nullopt;
  if (node.kind == Node::Kind::kNumber) return typed.numbers[node.index].bits;
  vectors::Rows operands{};
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    const std::optional<numbers::Word>& operand = known[node.operands[i]];
    if (!operand) return std::nullopt;
    operands[i] = reinterpret_cast<const std::byte*>(&*operand);
  }
  numbers::Word bits = 0;
  const DefaultArithmetic arithmetic;
  vectors::row_function(node, typed.tape.nodes[node.operands.back()].format)(
      operands, 1, reinterpret_cast<std::byte*>(&bits));
  return bits;
}

}  // namespace

Tape hoist_numbers(TypedTape typed, StageValues& values) {
  KnownBits known;
  for (NodeId id = 0; Node & node : typed.tape.nodes) {
    known.push_back(work_out(node, typed, known));
    if (known.back()) node = {Node::Kind::kNumber, node.format, id};
    ++id;
  }
  Tape tape = pruned(typed.tape);
  int count = 0;
  for (Node& node : tape.nodes) {
    if (node.kind != Node::Kind::kNumber) continue;
    if (count == kMaxNumbers) {
      reject("expression: it needs more than the limit of {} numbers; a complex one counts twice",
             kMaxNumbers);
    }
    values.numbers[count] = known[node.index].value_or(0);
    node.index = count++;
  }
  return tape;
}

}  // namespace permuted
