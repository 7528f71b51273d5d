#include "tests/gpu/fixture.hpp"

#include "core/base/parallel.hpp"
#include "core/tma/limits.hpp"
#include "jit/codegen/render.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/nvrtc/search.hpp"
#include "proto/wire/kernel_config.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/testbed.hpp"

namespace permuted {

std::string fault_on_gpu(const Permutation& permutation, const Launcher& launch) {
  return fault_on_gpu(permutation, [&](CUdeviceptr to, CUdeviceptr from, CUstream stream) {
    launch({as_pointer(to), as_pointer(from)}, stream);
  });
}

std::string fault_on_gpu(const Permutation& permutation, const AddressLauncher& launch) {
  test::Buffers buffers(permutation);
  const DeviceBuffer source(buffers.source_memory().size());
  const DeviceBuffer destination(buffers.destination_memory().size());
  source.upload(0, buffers.source_memory());
  destination.upload(0, buffers.destination_memory());
  launch(destination.address() + (buffers.destination() - buffers.destination_memory().data()),
         source.address() + (buffers.source() - buffers.source_memory().data()), nullptr);
  destination.download(0, buffers.destination_memory());
  return buffers.mismatch();
}

void share(const void* pointer, v1::ExecuteRequest::IpcBuffer& buffer) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  CUipcMemHandle handle;
  check(driver().cuMemGetAddressRange(&base, &bytes, address), "find the allocation");
  check(driver().cuIpcGetMemHandle(&handle, base), "export memory");
  buffer.set_handle(&handle, sizeof handle);
  buffer.set_offset(address - base);
}

v1::ExecuteRequest ipc_request(const Permutation& permutation, const Addresses& addresses) {
  v1::ExecuteRequest request;
  *request.mutable_problem() = to_wire(permutation);
  share(addresses[kSource], *request.mutable_ipc()->mutable_source());
  share(addresses[kDestination], *request.mutable_ipc()->mutable_destination());
  return request;
}

Launcher launcher_of(const Kernel& kernel) {
  return [kernel](const Addresses& at, CUstream stream) {
    kernel.launch({at[kDestination],
                   at[kSource],
                   at[kScale],
                   at[kBias],
                   at[kSourcePages],
                   at[kDestinationPages],
                   at.list(kDestination),
                   {at.list(kSource).begin(), at.list(kSource).end()}},
                  stream);
  };
}

void Gpu::SetUp() {
  try {
    use_device(0);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  client_.emplace(daemon_.emplace(test::Environment{}).unix_options());
}

void TmaGpu::SetUp() {
  Gpu::SetUp();
  if (IsSkipped()) return;
  if (parse_architecture(architecture_of(0)).number < tma::kFirstArchitecture)
    GTEST_SKIP() << "this GPU has no TMA";
}

std::string Gpu::fault_in_testbed(const Permutation& permutation) {
  Testbed testbed;
  testbed.load(lower(permutation));
  return testbed.fault_of(launcher(permutation));
}

void Gpu::expect_random_plans_exact(int count, CaseMaker make) {
  const Architecture architecture = parse_architecture(architecture_of(0));
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedCase> cases(count);
  std::ranges::generate(cases, [&] { return make(random, architecture); });
  expect_plans_exact(cases, fault_on_gpu);
}

std::vector<v1::Kernel> compile_plans(const std::vector<const Plan*>& plans,
                                      const std::string& prelude) {
  const Architecture architecture = parse_architecture(architecture_of(0));
  InstalledNvrtc installed;
  const Nvrtc& nvrtc = installed.for_architecture();
  std::vector<v1::Kernel> kernels(plans.size());
  parallel_for(std::ssize(plans), usable_cores(), [&](Int i) {
    kernels[i].set_key(prelude + render_source(*plans[i]));
    kernels[i].set_cubin(
        nvrtc.compile(generated_compilation(kernels[i].key(), architecture.name)).cubin());
    *kernels[i].mutable_recipe() = to_wire(plans[i]->config);
  });
  return kernels;
}

void expect_plans_exact(const std::vector<test::PlannedCase>& cases, FaultFinder fault_of,
                        const std::string& prelude) {
  std::vector<const Plan*> plans(cases.size());
  std::ranges::transform(cases, plans.begin(), [](const auto& each) { return &each.plan; });
  const std::vector<v1::Kernel> kernels = compile_plans(plans, prelude);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [permutation, plan] = cases[i];
    const Launcher launch =
        make_launcher(LoadedKernel(kernels[i], 0), canonicalize(lower(permutation)));
    EXPECT_EQ(fault_of(permutation, launch), "") << test::describe(permutation) << "\n"
                                                 << to_string(plan.choice);
  }
}

}  // namespace permuted
