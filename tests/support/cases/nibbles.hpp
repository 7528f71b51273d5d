// Problems that move 4-bit elements, and the plain loop that says what they should give.
#pragma once

#include "tests/support/cases/plans.hpp"

namespace permuted::test {

// Its pattern names the parts of the source "a", "b" and so on, and gives the size of each. If it
// is to be regular, the turn strategy can mostly serve it.
Permutation random_nibble_permutation(Random& random, bool is_regular);

// With any Plan of the turn strategy, or else of the generic one.
PlannedCase random_nibble_case(Random& random, const Architecture& architecture);

// With any Plan of the nibbles strategy.
PlannedCase random_unaligned_nibble_case(Random& random, const Architecture& architecture);

// The same kind of problem in elements of 1, 2 or 4 bytes, with a Plan of the turn strategy.
PlannedCase random_turn_case(Random& random, const Architecture& architecture);

// Both sides of such a problem in one piece of memory, with guard bytes around them.
class NibbleArena {
 public:
  explicit NibbleArena(const Permutation& permutation);

  std::span<std::byte> memory() { return {storage_.data() + skip_, expected_.size()}; }
  // For a copy of the memory that starts at `base`.
  [[nodiscard]] Pointers pointers(void* base) const;
  Pointers pointers() { return pointers(memory().data()); }
  std::span<std::byte> sources() { return bytes_of(source_); }
  std::span<std::byte> destinations() { return bytes_of(destination_); }

  // Empty if the memory holds the result, and is otherwise unchanged.
  std::string mismatch();

 private:
  struct Side {
    Int origin = 0;
    Span span;
  };
  std::span<std::byte> bytes_of(const Side& side) {
    return memory().subspan(side.origin + side.span.begin, side.span.bytes());
  }

  Side source_;
  Side destination_;
  std::vector<std::byte> storage_;
  std::size_t skip_ = 0;
  std::vector<std::byte> expected_;
};

}  // namespace permuted::test
