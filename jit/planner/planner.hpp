// Planning is a pure function of Class and architecture. It needs no GPU, socket or disk.
#pragma once

#include "core/base/architecture.hpp"
#include "jit/planner/strategy.hpp"

namespace permuted {

// A strategy's best Plans, cheapest first: at most `count`, and none if it cannot serve the Class.
std::vector<Plan> best_plans(const ProblemClass& problem_class, const Architecture& architecture,
                             const Strategy& strategy, std::size_t count);

// The cheapest Plan of all, or of the forced strategy. If the forced strategy cannot serve the
// Class, it throws an Error that names the rule.
Plan choose_plan(const ProblemClass& problem_class, const Architecture& architecture,
                 const Strategy* forced = nullptr);

// What Tune should time: the planner's own pick first, then its likeliest rivals.
std::vector<Plan> tuning_candidates(const ProblemClass& problem_class,
                                    const Architecture& architecture,
                                    const Strategy* forced = nullptr);

// Whether a Choice from elsewhere, such as a tuning record, is among the planner's candidates for
// the Class, and so is safe to use.
bool is_listed(const ProblemClass& problem_class, const Architecture& architecture,
               const Choice& choice);

}  // namespace permuted
