// Seeded random problems, and the plain loop that says what they should give.
#pragma once

#include <cstddef>
#include <permuted/permutation.hpp>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "core/lower/problem.hpp"

namespace permuted::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  Int between(Int low, Int high) { return low + static_cast<Int>(engine_() % (high - low + 1)); }
  bool one_in(Int count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }
  std::vector<Int> permutation(Int count);
  void fill(std::span<std::byte> bytes);

 private:
  std::mt19937_64 engine_;
};

// Any rank, type and alignment, with slices, flips and broadcasts. Given by axes.
Permutation random_permutation(Random& random, Int max_bytes);

// Short runs of the source, between short gaps or overlaps.
Permutation random_gapped_permutation(Random& random);

// For one that is given by axes.
std::vector<Int> result_shape_of(const Permutation& permutation);

std::string describe(const Permutation& permutation);

// Memory for a Permutation given by axes. The pointers are no better aligned than it promises, and
// guard bytes surround both views. Of the product's index arithmetic it uses only a layout's plain
// evaluation.
class Buffers {
 public:
  enum class Gaps { kRandom, kZero };  // What the destination holds at first.

  explicit Buffers(const Permutation& permutation, Gaps gaps = Gaps::kRandom);

  std::byte* source() { return source_.pointer(); }
  std::byte* destination() { return destination_.pointer(); }
  std::span<std::byte> source_view() { return source_.view(); }  // Lowest to highest byte.
  std::span<std::byte> destination_view() { return destination_.view(); }
  std::span<std::byte> source_memory() { return source_.memory(); }  // With the guards.
  std::span<std::byte> destination_memory() { return destination_.memory(); }

  // Empty if the destination holds the result, and every other byte of its memory is unchanged.
  std::string mismatch();

 private:
  class Side {
   public:
    Side(std::span<const Int> shape, const std::vector<Int>& given_strides,
         const std::string& layout, Int element_bytes, Int alignment);
    std::span<std::byte> memory();
    std::span<std::byte> view() {
      return {pointer() + low_, static_cast<std::size_t>(high_ - low_)};
    }
    std::byte* pointer() { return memory().data() + origin_; }

    [[nodiscard]] Int place(Int offset) const { return table_.empty() ? offset : table_[offset]; }

    std::vector<Int> strides;  // In bytes.

   private:
    void tabulate(const ComposedLayout& layout, std::span<const Int> shape, Int element_bytes);

    std::vector<Int> table_;  // For a layout: the byte offset at each of its indices.
    Int low_ = 0;
    Int high_ = 0;
    Int origin_ = 0;
    std::vector<std::byte> storage_;
  };

  Side source_;
  Side destination_;
  std::vector<std::byte> expected_;
};

}  // namespace permuted::test
