// What the daemon works out from a request alone.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/classify/problem_class.hpp"

namespace permuted {

struct Analysis {
  Problem problem;
  // These two mean nothing for an empty tensor.
  Canonical canonical;
  ProblemClass problem_class;
};

Analysis analyse(Problem problem, bool forces_strategy);

// Whether lowering and analysing it takes only microseconds, whatever it holds. Layouts, and the
// searches for overlap, can take far longer.
bool is_quick_to_analyse(const v1::Problem& problem);

}  // namespace permuted
