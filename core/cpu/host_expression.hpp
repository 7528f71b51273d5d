#pragma once

#include <memory>

#include "core/cpu/boxes.hpp"
#include "core/cpu/vectors/vectors.hpp"

namespace permuted {

// Runs a problem's Expression over dense rows, one node after another. For one thread, whose
// rounding must be IEEE's default.
class HostExpression {
 public:
  // The most elements that evaluate() takes at once, so that its rows stay in the L1 cache.
  static constexpr Int kMaxCount = 512;

  // For a problem with an Expression, which must outlive this.
  explicit HostExpression(const Canonical& problem);

  // Finds the further inputs for a run of elements: all those of these axes, from this corner on.
  void start_run(const HostBases& bases, const Offsets& corner, std::span<const Axis> axes);

  // Makes `count` elements of the run, of which the first has this position in it. `old` has the
  // destination's elements, and may be `to`.
  void evaluate(Int position, Int count, const std::byte* source, const std::byte* old,
                std::byte* to);

 private:
  // A further input's elements along the run. Neighbouring runs often have the same ones.
  struct InputRun {
    const std::byte* first = nullptr;
    Box axes;
    const std::byte* dense = nullptr;  // Its own memory, or the copy.
    Int step = 0;                      // In bytes. Zero if one element serves the whole run.
    std::vector<std::byte> copy;
  };

  void find_run(OperandId id, const std::byte* first, std::span<const Axis> axes);
  void fill_constant_rows(Int count);
  void read(NodeId id, Int count, const std::byte* elements, Int element_bytes);
  [[nodiscard]] vectors::Rows operands_of(const Node& node) const;
  [[nodiscard]] std::array<std::int32_t, 2> lines_of(NodeId real, NodeId imaginary) const;
  [[nodiscard]] std::byte* row_of(NodeId id) const { return rows_.get() + starts_[id]; }

  const Canonical& problem_;
  const Tape tape_;
  std::span<const Node> nodes_;
  std::vector<vectors::RowFunction> functions_;  // Null for one that reads or is constant.
  std::vector<Int> starts_;
  std::unique_ptr<std::byte[]> rows_;  // NOLINT(modernize-avoid-c-arrays): it is not zeroed
  std::vector<const std::byte*> values_;
  std::array<InputRun, kStridedOperands> runs_;
};

}  // namespace permuted
