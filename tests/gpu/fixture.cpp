#include "tests/gpu/fixture.hpp"

#include "client/wire.hpp"
#include "core/parallel.hpp"
#include "core/tma/limits.hpp"
#include "server/codegen/render.hpp"
#include "server/compile/compilation.hpp"
#include "server/compile/nvrtc.hpp"
#include "server/execute/testbed.hpp"

namespace permuted {

std::string fault_on_gpu(const Permutation& permutation, const Launcher& launch) {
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

Launcher launcher_of(const Kernel& kernel) {
  return [kernel](CUdeviceptr to, CUdeviceptr from, CUstream stream) {
    kernel.launch(as_pointer(to), as_pointer(from), stream);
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
  const Nvrtc nvrtc;
  std::vector<v1::Kernel> kernels(count);
  parallel_for(count, usable_cores(), [&](Int i) {
    kernels[i].set_key(render_source(cases[i].plan));
    kernels[i].set_cubin(
        nvrtc.compile(generated_compilation(kernels[i].key(), architecture.name)).cubin());
    *kernels[i].mutable_recipe() = to_wire(cases[i].plan.recipe);
  });
  for (int i = 0; i < count; ++i) {
    const auto& [permutation, plan] = cases[i];
    const Launcher launch =
        make_launcher(LoadedKernel(kernels[i], 0), canonicalize(lower(permutation)));
    EXPECT_EQ(fault_on_gpu(permutation, launch), "") << test::describe(permutation) << "\n"
                                                     << to_string(plan.choice);
  }
}

}  // namespace permuted
