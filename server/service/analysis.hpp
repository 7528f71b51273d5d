// What the daemon works out from a request alone.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "jit/kernel_design.hpp"

namespace permuted {

struct Analysis {
  Problem problem;
  // These two mean nothing for an empty tensor.
  Canonical canonical;
  Demand demand;
};

// With no tier, the kernel is to serve the whole fine Class.
Analysis analyse(Problem problem, std::optional<Tier> tier, bool forces_strategy);

// Whether lowering and analysing it takes only microseconds, whatever it holds. Layouts, and the
// searches for overlap, can take far longer.
bool is_quick_to_analyse(const v1::Problem& problem);

}  // namespace permuted
