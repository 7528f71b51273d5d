// The timings of one case on one card, and their form as a line of JSON in bench/timings.
#pragma once

#include <string>
#include <vector>

#include "core/classify/tier.hpp"
#include "jit/planner/plan.hpp"
#include "permuted/permutation.hpp"

namespace permuted {

struct Timing {
  Choice choice;
  double nanoseconds = 0;
};

struct Trial {
  std::string name;
  std::string suite;
  Permutation permutation;
  Tier tier = Tier::kExact;
  Architecture architecture;
  double copy_nanoseconds = 0;
  std::vector<Timing> timings;

  // What the planner sees of the case.
  [[nodiscard]] ProblemClass planned_class() const;
};

std::string line_of(const Trial& trial);

// A timing of a Choice that the planner no longer lists is left out.
Trial parse_trial(const std::string& line);

}  // namespace permuted
