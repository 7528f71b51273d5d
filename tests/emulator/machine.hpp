// Runs a kernel on the host: a fiber for each thread, and one block after another.
//
// It is as unkind as a GPU may be. Threads run in a changing order, each as far as it can. An
// asynchronous copy lands only when it is waited for. Shared memory starts as noise. So a missing
// barrier or wait gives wrong bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace permuted::emulator {

using KernelEntry = void (*)(void** arguments);

struct Launch {
  KernelEntry entry = nullptr;
  std::vector<void*> arguments;
  unsigned threads = 0;
  std::vector<unsigned>
      blocks;  // The block indices to run: all of a grid, or a sample of a huge one.
  std::size_t shared_bytes = 0;
  std::span<const std::byte> readable;  // Global memory outside these is a fault, to the byte.
  std::span<std::byte> writable;
  std::uint32_t seed = 0;
};

struct Outcome {
  std::optional<std::string> fault;  // The first access that a GPU must never see.
  std::size_t bytes_written = 0;
};

Outcome run(const Launch& launch);

}  // namespace permuted::emulator
