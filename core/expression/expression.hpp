// An Expression says how one element of the destination is made from one of each input. It is a
// tape of typed nodes, which jit/codegen prints into a kernel and core/cpu runs over rows. All
// nodes are real: a complex number is two of them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/expression/formats.hpp"
#include "core/request/operands.hpp"

namespace permuted {

// A node's place on its tape. A node uses only earlier ones.
using NodeId = int;
using NodeIds = boost::container::small_vector<NodeId, 3>;

struct Node {
  enum class Kind {
    kRead,    // One part of an element of the operand `index`. The destination gives its old one.
    kNumber,  // StageValues::numbers[index], so that a new value needs no compile.
    kWiden,   // To a format of arithmetic.
    kRound,   // From a format of arithmetic.
    kOperation,  // all_operations()[index].
    kSelect,     // The bits of its second operand if the first, a bool, is true. Else the third's.
  };

  Kind kind;
  Format format;
  int index = 0;
  int part = 0;  // 1 reads an imaginary part.
  bool saturates = false;
  NodeIds operands{};

  bool operator==(const Node&) const = default;
};

struct Tape {
  std::vector<Node> nodes{};
  NodeIds results{};  // One node, or two for a complex destination.
};

// Without the nodes that no result depends on.
Tape pruned(const Tape& tape);

// It tells this tape from every other.
std::string to_string(const Tape& tape);

// Cheap to copy. The empty one leaves the source's bits as they are.
class Expression {
 public:
  Expression() = default;
  // `name` must tell it from every other. One with no nodes serves only to be compared.
  explicit Expression(std::string name, Tape tape = {});

  [[nodiscard]] bool empty() const { return tape_ == nullptr; }
  [[nodiscard]] std::string_view name() const { return empty() ? std::string_view() : tape_->name; }
  [[nodiscard]] std::span<const Node> nodes() const {
    return empty() ? std::span<const Node>() : tape_->nodes;
  }
  [[nodiscard]] const NodeIds& results() const { return tape_->results; }

  [[nodiscard]] bool reads(OperandId id) const { return !empty() && (tape_->read >> id & 1) != 0; }
  // One more than the highest number among the further inputs that it reads.
  [[nodiscard]] int further_inputs() const;
  [[nodiscard]] bool reads_only_source() const {
    return !reads(kDestination) && further_inputs() == 0;
  }
  // Whether any arithmetic is on 64 bits or more.
  [[nodiscard]] bool is_wide() const;
  // Whether the CPU and every GPU give the same bits.
  [[nodiscard]] bool is_exact() const;

  bool operator==(const Expression& other) const { return name() == other.name(); }

 private:
  struct NamedTape : Tape {
    std::string name;
    unsigned read = 0;  // A bit for each operand.
  };

  std::shared_ptr<const NamedTape> tape_;
};

// Writes a tape. A node that is there already is not added again.
class TapeWriter {
 public:
  NodeId read(OperandId id, Format format, int part = 0) {
    return add({Node::Kind::kRead, format, id, part});
  }
  NodeId number(int index, Format format) { return add({Node::Kind::kNumber, format, index}); }
  NodeId widen(NodeId value, Format format);
  NodeId round(NodeId value, Format format, bool saturates);
  // For an operation of kernels_templates/expression/operations.cuh, by its kName.
  NodeId apply(std::string_view operation, const NodeIds& operands);
  NodeId select(NodeId condition, NodeId if_true, NodeId if_false) {
    return add({.kind = Node::Kind::kSelect,
                .format = format_of(if_true),
                .operands = {condition, if_true, if_false}});
  }

  [[nodiscard]] Format format_of(NodeId value) const { return nodes_[value].format; }
  [[nodiscard]] Int size() const { return std::ssize(nodes_); }

  Tape finish(NodeIds results) && { return {std::move(nodes_), std::move(results)}; }

 private:
  NodeId add(const Node& node);

  std::vector<Node> nodes_;
};

// The format in which a plain cast holds a value on its way.
Format format_for_cast(Format from, Format to);

// The names of kernels_templates/expression/operations.cuh, in its order.
std::span<const std::string_view> all_operations();

}  // namespace permuted
