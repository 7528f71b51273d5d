#pragma once

#include "server/rpc/kernel_provider.hpp"

namespace permuted {

// Puts a Plan into words, and plans each other strategy to say why it lost.
void write_explanation(const Canonical& problem, const KernelProvider::Chosen& chosen,
                       const Target& target, v1::ExplainResponse& response);

}  // namespace permuted
