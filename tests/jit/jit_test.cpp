#include "jit/jit.hpp"

#include <gmock/gmock.h>

#include "core/base/parallel.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "proto/wire/problem.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

TEST(Jit, CompilesOnceAndThenFindsTheCubinOnDisk) {
  const test::TemporaryDirectory directory;
  v1::GetKernelRequest request;
  *request.mutable_problem() = to_wire(Permutation{.dtype = "float16", .shape = {4096, 4096}});
  request.set_arch("sm_90");

  const v1::GetKernelResponse first = Jit({directory.path()}).get_kernel(request);
  const v1::GetKernelResponse second = Jit({directory.path()}).get_kernel(request);

  EXPECT_EQ(first.cache(), "miss");
  EXPECT_THAT(first.kernel().cubin(), testing::StartsWith("\177ELF"));
  EXPECT_EQ(second.cache(), "disk");
  EXPECT_EQ(second.kernel().cubin(), first.kernel().cubin());
}

TEST(Jit, ManyOnOneDirectoryCompileAKernelOnce) {
  const test::TemporaryDirectory directory;
  v1::GetKernelRequest request;
  write_request(Quantizing{{.recipe = "mxfp8", .dtype = "float16", .shape = {64, 64}}}, request);
  request.set_arch("sm_90");
  std::atomic<int> compiles = 0;
  parallel_for(4, 4, [&](Int) {
    if (Jit({directory.path()}).get_kernel(request).cache() == "miss") ++compiles;
  });
  EXPECT_EQ(compiles, 1);
}

TEST(Architectures, TakeTheNearestCubinThatRunsButNeverAcrossTegra) {
  internal::CompilerLibrary nvrtc;
  for (const int number : {80, 86, 100, 101}) nvrtc.add_architectures(number);
  const auto name_for = [&](const char* gpu) {
    return name_to_compile_for(parse_architecture(gpu), nvrtc, true);
  };
  EXPECT_EQ(name_for("sm_103"), "sm_100");
  EXPECT_EQ(name_for("sm_89"), "sm_86");
  EXPECT_FALSE(can_compile_for_gpu("sm_87", nvrtc));
}

}  // namespace
}  // namespace permuted
