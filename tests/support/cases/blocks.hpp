// A kernel that tries the generated functions of a tensor map, in the emulator or on a GPU.
#pragma once

#include <permuted/tma.hpp>

#include "tests/support/cases/problems.hpp"

namespace permuted::test {

// Loads one block, copies it out by offset(), and stores it into a second tensor.
//   block_trial(source map, destination map, Byte* copy)
class BlockTrial {
 public:
  static constexpr unsigned kThreads = 64;

  explicit BlockTrial(Random& random);

  [[nodiscard]] TensorDescriptor descriptor_at(const void* base) const;
  [[nodiscard]] const TensorMapPlan& plan() const { return plan_; }
  [[nodiscard]] std::string source() const;
  [[nodiscard]] Int shared_bytes() const { return plan_.shared_bytes + 16; }
  [[nodiscard]] Int tensor_bytes() const;
  [[nodiscard]] Int block_bytes() const;

  // Empty if both results are right. The destination must have started as zeros.
  [[nodiscard]] std::string fault(std::span<const std::byte> source,
                                  std::span<const std::byte> copy,
                                  std::span<const std::byte> destination) const;

 private:
  TensorDescriptor descriptor_;
  Int element_bytes_;
  std::vector<Int> start_;
  TensorMapPlan plan_;
};

}  // namespace permuted::test
