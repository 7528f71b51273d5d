// Planning is a pure function of Class and architecture. It needs no GPU, socket or disk.
#pragma once

#include "core/architecture.hpp"
#include "server/plan/plan.hpp"

namespace permuted {

// A strategy's best Plans, cheapest first: at most `count`, and none if it cannot serve the Class.
std::vector<Plan> best_plans(const ProblemClass& facts, const Architecture& architecture,
                             Strategy strategy, std::size_t count);

// The cheapest Plan of all, or of the forced strategy. Names the rule if that one cannot serve.
Plan choose_plan(const ProblemClass& facts, const Architecture& architecture,
                 std::optional<Strategy> forced = std::nullopt);

// What Tune should time: the planner's own pick first, then its likeliest rivals.
std::vector<Plan> tuning_candidates(const ProblemClass& facts, const Architecture& architecture,
                                    std::optional<Strategy> forced = std::nullopt);

}  // namespace permuted
