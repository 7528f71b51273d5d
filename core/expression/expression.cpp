#include "core/expression/expression.hpp"

#include <fmt/format.h>

#include <bit>

#include "core/base/error.hpp"
#include "expression/operations.cuh"

namespace permuted {
namespace {

template <class... Operations>
constexpr auto names_in(operations::List<Operations...>) {
  return std::array{std::string_view(Operations::kName)...};
}

template <class... Operations>
constexpr auto exactness_in(operations::List<Operations...>) {
  return std::array{Operations::kIsExact...};
}

constexpr auto kOperationNames = names_in(operations::All());
constexpr auto kIsExact = exactness_in(operations::All());

std::string text_of(const Node& node) {
  const std::string_view format = name_of(node.format);
  const std::string operands = fmt::format("{}", fmt::join(node.operands, ","));
  switch (node.kind) {
    case Node::Kind::kRead:
      return fmt::format("in{}{}:{}", node.index, node.part == 1 ? "i" : "", format);
    case Node::Kind::kNumber:
      return fmt::format("number{}:{}", node.index, format);
    case Node::Kind::kWiden:
      return fmt::format("{}({})", format, operands);
    case Node::Kind::kRound:
      return fmt::format("{}_{}({})", node.saturates ? "clamp" : "round", format, operands);
    case Node::Kind::kSelect:
      return fmt::format("Select({})", operands);
    default:
      return fmt::format("{}({})", kOperationNames.at(node.index), operands);
  }
}

}  // namespace

Tape pruned(const Tape& tape) {
  std::vector<bool> is_needed(tape.nodes.size());
  for (const NodeId id : tape.results) is_needed[id] = true;
  for (auto id = std::ssize(tape.nodes); id-- > 0;) {
    if (!is_needed[id]) continue;
    for (const NodeId operand : tape.nodes[id].operands) is_needed[operand] = true;
  }
  Tape kept{.results = tape.results};
  std::vector<NodeId> places(tape.nodes.size());
  for (std::size_t id = 0; id < tape.nodes.size(); ++id) {
    if (!is_needed[id]) continue;
    places[id] = static_cast<NodeId>(kept.nodes.size());
    for (NodeId& operand : kept.nodes.emplace_back(tape.nodes[id]).operands)
      operand = places[operand];
  }
  for (NodeId& result : kept.results) result = places[result];
  return kept;
}

std::string to_string(const Tape& tape) {
  std::string text = "tape=[";
  for (const Node& node : tape.nodes) text += text_of(node) + " ";
  return fmt::format("{}-> {}]", text, fmt::join(tape.results, ","));
}

Expression::Expression(std::string name, Tape tape) {
  NamedTape named{std::move(tape), std::move(name)};
  for (const Node& node : named.nodes) {
    if (node.kind == Node::Kind::kRead) named.read |= 1U << node.index;
  }
  tape_ = std::make_shared<const NamedTape>(std::move(named));
}

bool Expression::is_exact() const {
  return std::ranges::all_of(nodes(), [](const Node& node) {
    return node.kind != Node::Kind::kOperation || kIsExact.at(node.index);
  });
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

// No integer passes through a type that cannot hold it.
Format format_for_cast(Format from, Format to) {
  if (is_integer(from) && (is_integer(to) || bytes_of(from) == 8))
    return from == numbers::kUint64 ? from : numbers::kInt64;
  return needs_double(from) ? numbers::kFloat64 : numbers::kFloat32;
}

std::span<const std::string_view> all_operations() { return kOperationNames; }

}  // namespace permuted
