// Chooses the plans to time. A model that is fitted only to the plans that it likes never learns
// that others are faster, so most of these are chosen with little regard to it.
#pragma once

#include "bench/calibrate/trial.hpp"

namespace permuted {

// Up to `count` plans that the trial has no timing of. With no timings at all, they are the
// planner's pick and plans of many kinds. Otherwise they lie around the fastest one so far.
std::vector<Plan> plans_to_time(const Trial& trial, std::size_t count, unsigned seed);

}  // namespace permuted
