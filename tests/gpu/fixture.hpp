// The real thing. Each test skips, by name, where there is no GPU.
#pragma once

#include "server/gpu/gpu.hpp"
#include "tests/support/cases/plans.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {

// Runs on a copy of the buffers, guards and all, and compares with the plain loop.
std::string fault_on_gpu(const Permutation& permutation, const Launcher& launch);

using AddressLauncher = std::function<void(CUdeviceptr destination, CUdeviceptr source, CUstream)>;
std::string fault_on_gpu(const Permutation& permutation, const AddressLauncher& launch);

using FaultFinder = std::string (*)(const Permutation&, const Launcher&);

// These two compile each Plan as it is, after `prelude`.
std::vector<v1::Kernel> compile_plans(const std::vector<const Plan*>& plans,
                                      const std::string& prelude = "");
void expect_plans_exact(const std::vector<test::PlannedCase>& cases, FaultFinder fault_of,
                        const std::string& prelude = "");

void share(const void* pointer, v1::ExecuteRequest::IpcBuffer& buffer);
v1::ExecuteRequest ipc_request(const Permutation& permutation, const Addresses& addresses);

Launcher launcher_of(const Kernel& kernel);

class Gpu : public testing::Test {
 protected:
  using CaseMaker = test::PlannedCase (*)(test::Random&, const Architecture&);

  void SetUp() override;

  Launcher launcher(const Permutation& permutation) {
    return launcher_of(client_->kernel(permutation));
  }

  // For problems too large for Buffers.
  std::string fault_in_testbed(const Permutation& permutation);

  // The emulator's cases: any Plan that tuning might pick.
  static void expect_random_plans_exact(int count, CaseMaker make);

  std::optional<test::Daemon> daemon_;
  std::optional<Client> client_;
};

// For sm_90 and later.
class TmaGpu : public Gpu {
 protected:
  void SetUp() override;
};

}  // namespace permuted
