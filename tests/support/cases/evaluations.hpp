// Seeded random Evaluations, and a plain loop over their layouts. It takes its arithmetic from the
// CPU path on dense rows, which the Python tests hold to NumPy.
#pragma once

#include "core/lower/evaluation.hpp"
#include "tests/support/cases/plans.hpp"

namespace permuted::test {

// It states its shape and all strides. Its expression is exact.
Evaluation random_evaluation(Random& random, Int max_elements);

std::string describe(const Evaluation& evaluation);

struct PlannedEvaluation {
  Evaluation evaluation;
  Plan plan;
};
PlannedEvaluation random_planned_evaluation(Random& random, const Architecture& architecture);

// All of its tensors in one piece of memory, with guard bytes between them. An input called "out"
// is the destination itself.
class EvaluationArena {
 public:
  explicit EvaluationArena(const Evaluation& evaluation);

  std::span<std::byte> memory() { return {storage_.data() + skip_, expected_.size()}; }
  // For a copy of the memory that starts at `base`.
  [[nodiscard]] Addresses addresses(void* base) const;
  Addresses addresses() { return addresses(memory().data()); }
  std::span<std::byte> bytes_of(OperandId id) {
    return memory().subspan(places_[id].low, places_[id].high - places_[id].low);
  }

  // Empty if the memory holds the result, and is otherwise unchanged.
  std::string mismatch();

 private:
  struct Place {
    Int origin = 0;
    Int low = 0;
    Int high = 0;
    Int width = 0;
    std::vector<Int> offsets{};  // Of each element of the result, in C order.
  };

  Place add(const Evaluation::Input& array, const std::vector<Int>& shape);
  void work_out_expected(Evaluation evaluation);

  Int end_ = 0;
  PerOperand<Place> places_;
  std::vector<std::byte> storage_;
  std::size_t skip_ = 0;
  std::vector<std::byte> expected_;
};

}  // namespace permuted::test
