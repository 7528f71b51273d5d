// Builds generated CUDA source with the host compiler, under the sanitizers, and loads it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/emulator/machine.hpp"

namespace permuted::emulator {

struct KernelSource {
  std::string text;
  std::string entry;
};

// A deliberate fault, to show that the tests notice it. `before` must occur once in the template.
struct Mutation {
  std::string file;
  std::string before;
  std::string after;
};

// Many kernels share one run of the compiler. They stay loaded until the process ends.
std::vector<KernelEntry> build(const std::vector<KernelSource>& kernels,
                               const std::optional<Mutation>& mutation = std::nullopt);

}  // namespace permuted::emulator
