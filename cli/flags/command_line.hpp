#pragma once

namespace permuted {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

// Parses the flags and runs the command that they name. Returns the exit code, or throws.
int run_command_line(int argc, char** argv);

}  // namespace permuted
