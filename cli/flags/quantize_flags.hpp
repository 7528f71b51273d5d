#pragma once

#include <CLI/App.hpp>

#include "cli/commands/commands.hpp"

namespace permuted {

void add_quantize_flags(CLI::App& command, QuantizeOptions& options);
void add_dequantize_flags(CLI::App& command, QuantizeOptions& options);

}  // namespace permuted
