#include "jit/jit.hpp"

#include <gmock/gmock.h>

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

}  // namespace

}  // namespace permuted
