// Runs a kernel on the host: a fiber for each thread, and one block after another.
//
// It is as unkind as a GPU may be. Threads run in a changing order, each as far as it can. An
// asynchronous copy moves its bytes only when it is waited for. Dynamic shared memory starts as
// noise. So a missing barrier or wait gives wrong bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace permuted::emulator {

using KernelEntry = void (*)(void** arguments);
using Triple = std::array<unsigned, 3>;

struct Launch {
  KernelEntry entry = nullptr;
  std::vector<void*> arguments;
  Triple grid{1, 1, 1};
  Triple block{1, 1, 1};
  std::vector<unsigned> sample;  // The flat indices of the blocks to run. Empty means all.
  std::size_t shared_bytes = 0;
  // For load_global, store_global and TMA, global memory outside these is a fault, to the byte.
  std::span<const std::byte> readable;
  std::span<std::byte> writable;
  std::vector<std::span<const std::byte>> inputs{};  // The same for load_input.
  std::uint32_t seed = 0;
};

struct Outcome {
  std::optional<std::string> fault;  // The first thing that a GPU must never see.
  std::size_t bytes_written = 0;
};

Outcome run(const Launch& launch);

}  // namespace permuted::emulator
