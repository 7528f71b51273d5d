#pragma once

#include <CLI/App.hpp>

namespace permuted {

// Adds `serve`, and the hidden `worker` that it starts.
void add_serve_commands(CLI::App& app);

}  // namespace permuted
