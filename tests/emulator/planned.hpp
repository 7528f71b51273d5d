// Runs planned kernels in the emulator, against a plain loop.
#pragma once

#include "tests/emulator/host_build.hpp"
#include "tests/support/cases/plans.hpp"

namespace permuted::emulator {

const Architecture& hopper();

// Large problems would take long here, so small ones are planned as if they were large.
test::PlannedCase planned(const Permutation& permutation, const Strategy* strategy = nullptr);

std::vector<KernelEntry> build(const std::vector<test::PlannedCase>& cases,
                               const std::optional<Mutation>& mutation = std::nullopt);

struct Memory {
  Addresses addresses;
  std::span<const std::byte> readable;
  std::span<std::byte> writable;
  std::vector<std::span<const std::byte>> inputs{};
};

// Runs all blocks, or only so many of the last.
Outcome emulate(KernelEntry entry, const permuted::Launch& launch, const Memory& memory,
                Int last_blocks = 0);
Outcome emulate(KernelEntry entry, const test::PlannedCase& each, const Memory& memory,
                Int last_blocks = 0);

// Empty if every byte is right, is written once, and nothing else is touched.
std::string fault_in(KernelEntry entry, const test::PlannedCase& each);

void expect_exact(const std::vector<test::PlannedCase>& cases);

void expect_caught(const Mutation& mutation, const test::PlannedCase& each);

}  // namespace permuted::emulator
