// Predicts a kernel's time as a multiple of a plain copy's.
#pragma once

#include "server/plan/cost_terms.hpp"
#include "server/plan/plan.hpp"

namespace permuted {

class CostModel {
 public:
  // Both must outlive the model.
  CostModel(const ProblemClass& facts, const Architecture& architecture);

  // Before shared memory is planned, which is the slow part. Assumes that it will go well.
  [[nodiscard]] double estimate(const Choice& choice) const;

  [[nodiscard]] double cost(const Plan& plan) const {
    return weigh(plan.choice.strategy, terms(plan));
  }
  [[nodiscard]] Terms terms(const Plan& plan) const;

 private:
  [[nodiscard]] double weigh(Strategy strategy, const Terms& terms) const;

  const ProblemClass& facts_;
  const Architecture& architecture_;
  PerAxis<double> extents_;  // Of a typical member of the Class.
};

}  // namespace permuted
