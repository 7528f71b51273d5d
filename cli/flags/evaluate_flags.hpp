#pragma once

#include <CLI/App.hpp>

#include "cli/commands/commands.hpp"

namespace permuted {

void add_evaluate_flags(CLI::App& command, EvaluateOptions& options);

// For a command about one kernel. Call it once the command has the flags of a Permutation.
void add_expression_flags(CLI::App& command, KernelOptions& options);

}  // namespace permuted
