// Predicts a kernel's time as a multiple of a plain copy's.
#pragma once

#include "jit/planner/tile_estimate.hpp"

namespace permuted {

class CostModel {
 public:
  // Both must outlive the model.
  CostModel(const ProblemClass& problem_class, const Architecture& architecture);

  // From the strategy's sketch of the tile, which is quick to make.
  [[nodiscard]] double estimate(const Choice& choice) const;

  // With `items`, it also lists the terms there.
  [[nodiscard]] double cost(const Plan& plan, std::vector<CostSum::Item>* items = nullptr) const;

  // As CostSum::launch.
  [[nodiscard]] double launch() const;

 private:
  [[nodiscard]] double price(const TileEstimate& estimate, std::vector<CostSum::Item>* items) const;

  const ProblemClass& problem_class_;
  const Architecture& architecture_;
  Setting setting_;
};

}  // namespace permuted
