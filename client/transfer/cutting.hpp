// Cuts a Problem into boxes, whose elements in pageable memory fit a slot together. This is pure.
#pragma once

#include <bitset>

#include "core/work/restriction.hpp"

namespace permuted {

using OperandSet = std::bitset<kOperandCount>;

// How one operand's part of a box lies in a slot: dense, and in the host's own order of axes.
struct InSlot {
  OperandId id;
  DType dtype;
  PerAxis<Int> shape;  // 1 where it is broadcast.
  PerAxis<Int> strides;
  Int position;
  Int bytes;
};

struct CutBox {
  PerAxis<Int> shape;
  std::array<Int, kStridedOperands> offsets{};  // In bytes, of its first element in each operand.
  boost::container::small_vector<InSlot, 2> staged{};
};

class Cutting {
 public:
  // For a Problem that can be restricted. `staged` has at least one of its strided operands.
  Cutting(const Problem& problem, OperandSet staged, Int slot_bytes);

  // Whether the host does the arithmetic, since fewer bytes then cross the link.
  [[nodiscard]] bool computes_on_host() const { return computes_on_host_; }
  [[nodiscard]] const OperandStrides& strides() const { return strides_; }

  // Of one page. They follow each other in the host's memory.
  [[nodiscard]] Int count() const;
  [[nodiscard]] CutBox at(Int index) const;

 private:
  [[nodiscard]] PerAxis<std::size_t> order_in(OperandId id) const;
  [[nodiscard]] CutBox lay_out(const PerAxis<Int>& shape) const;
  void grow(std::size_t axis, Int most, Int slot_bytes);

  const Problem& problem_;
  PerAxis<Int> shape_;
  OperandStrides strides_;
  PerAxis<OperandId> staged_;  // The largest first.
  bool computes_on_host_ = false;
  PerAxis<std::size_t> order_;  // The first one's.
  PerAxis<Int> box_;
};

}  // namespace permuted
