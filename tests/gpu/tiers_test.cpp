#include "core/classify/coarse_class.hpp"
#include "tests/gpu/fixture.hpp"

namespace permuted {
namespace {

TEST_F(Gpu, BuiltInKernelsMatchThePlainLoopAsCubinsAndAsPtx) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 600; ++round) {
    const Permutation permutation =
        test::random_permutation(random, round % 10 < 2 ? 8 * kMiB : 64 * kKiB);
    if (lower(permutation).elements() == 0) continue;
    const BuiltInImage& image = round % 2 == 0 ? built_in_image_for(0) : built_in_images().back();
    EXPECT_EQ(fault_on_gpu(permutation,
                           make_built_in_launcher(canonicalize(lower(permutation)), 0, image)),
              "")
        << test::describe(permutation);
  }
}

TEST_F(Gpu, ClassAndExactKernelsMatchThePlainLoop) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  const Architecture architecture = parse_architecture(architecture_of(0));
  std::vector<test::PlannedCase> cases;
  while (cases.size() < 100) {
    const Permutation permutation = test::random_permutation(random, 4 * kMiB);
    if (lower(permutation).bytes() <= kMiB) continue;
    const Canonical problem = canonicalize(lower(permutation));
    cases.push_back(
        {permutation, choose_plan(coarse_class(problem, classify(problem)), architecture)});
  }
  for (int round = 0; round < 120; ++round) {
    cases.push_back((round % 3 == 0 ? test::random_layout_case : test::random_planned_case)(
        random, architecture));
    test::make_exact(cases.back());
  }
  expect_plans_exact(cases, fault_on_gpu);
}

}  // namespace
}  // namespace permuted
