// Predicts a kernel's time as a multiple of a plain copy's.
#pragma once

#include "server/plan/architecture.hpp"
#include "server/plan/plan.hpp"

namespace permuted {

// Before shared memory is planned, which is the slow part of planning. Assumes no bank conflicts.
double estimate_cost(const ProblemClass& facts, const Architecture& architecture, const Choice& choice);

double cost_of(const Plan& plan, const Architecture& architecture);

}  // namespace permuted
