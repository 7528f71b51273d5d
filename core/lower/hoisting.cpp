#include "core/lower/hoisting.hpp"

#include <mutex>
#include <optional>

#include "core/base/call_table.hpp"
#include "core/base/error.hpp"
#include "core/cpu/vectors/vectors.hpp"
#include "core/expression/parser.hpp"

namespace permuted {
namespace {

constexpr std::size_t kMostKnown = 128;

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

Hoisted hoist(TypedTape typed) {
  KnownBits known;
  for (NodeId id = 0; Node & node : typed.tape.nodes) {
    known.push_back(work_out(node, typed, known));
    if (known.back()) node = {Node::Kind::kNumber, node.format, id};
    ++id;
  }
  Tape tape = pruned(typed.tape);
  Hoisted hoisted{.type = typed.type};
  int count = 0;
  for (Node& node : tape.nodes) {
    if (node.kind != Node::Kind::kNumber) continue;
    if (count == kMaxNumbers) {
      reject("expression: it needs more than the limit of {} numbers; a complex one counts twice",
             kMaxNumbers);
    }
    hoisted.numbers[count] = known[node.index].value_or(0);
    node.index = count++;
  }
  hoisted.expression = Expression(to_string(tape), tape);
  return hoisted;
}

template <class Number>
void add_bits(const std::optional<Number>& number, std::string& key) {
  key += number ? '+' : '-';
  if (number) key.append(reinterpret_cast<const char*>(&*number), sizeof(Number));
}

void add_text(const std::string& text, std::string& key) {
  add_bits(std::optional(text.size()), key);
  key += text;
}

// All that parse_expression looks at.
std::string key_of(const Evaluation& evaluation) {
  std::string key;
  key.reserve(256);
  add_text(evaluation.expression, key);
  add_text(evaluation.destination_dtype, key);
  for (const Evaluation::Input& input : evaluation.inputs) {
    add_text(input.name, key);
    add_text(input.dtype, key);
    add_bits(input.value, key);
    add_bits(input.imaginary, key);
    add_bits(input.integer, key);
    add_bits(input.boolean, key);
    key += input.shape.empty() && input.strides.empty() ? '-' : '+';
  }
  return key;
}

}  // namespace

std::shared_ptr<const Hoisted> hoisted_expression(const Evaluation& evaluation) {
  static auto* const kKnown = new CallTable<std::string, const Hoisted>(kMostKnown);
  // Nobody waits for it, so a forked child may find it taken.
  static std::mutex mutex;
  std::string key = key_of(evaluation);
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
    if (auto found = kKnown->find(key)) return found;
  }
  const auto hoisted = std::make_shared<const Hoisted>(hoist(parse_expression(evaluation)));
  const std::unique_lock lock(mutex, std::try_to_lock);
  return lock ? kKnown->add(std::move(key), hoisted) : hoisted;
}

}  // namespace permuted
