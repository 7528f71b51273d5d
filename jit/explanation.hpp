#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "jit/kernel_design.hpp"

namespace permuted {

// Puts a Plan into words, and plans each other strategy to say why it lost.
void write_explanation(const Canonical& problem, const ChosenPlan& chosen, const Target& target,
                       v1::ExplainResponse& response);

}  // namespace permuted
