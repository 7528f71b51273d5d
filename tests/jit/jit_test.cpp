#include "jit/jit.hpp"

#include <gmock/gmock.h>

#include "tests/support/system.hpp"

namespace permuted {
namespace {

TEST(Jit, CompilesOnceAndThenFindsTheCubinOnDisk) {
  const test::TemporaryDirectory directory;
  const Target target{parse_architecture("sm_90")};
  const ProblemClass problem_class =
      classify(canonicalize(lower({.dtype = "float16", .shape = {4096, 4096}})));
  const ChosenPlan chosen = choose_tuned_plan({problem_class}, target, std::nullopt);

  const Jit::Kernel first = Jit(directory.path(), kGiB).get(chosen, target.architecture);
  const Jit::Kernel second = Jit(directory.path(), kGiB).get(chosen, target.architecture);

  EXPECT_FALSE(first.was_cached);
  EXPECT_THAT(first.compiled.cubin(), testing::StartsWith("\177ELF"));
  EXPECT_TRUE(second.was_cached);
  EXPECT_EQ(second.compiled.cubin(), first.compiled.cubin());
}

}  // namespace

}  // namespace permuted
