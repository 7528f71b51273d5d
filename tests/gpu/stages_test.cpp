#include "tests/gpu/fixture.hpp"
#include "tests/support/cases/staged.hpp"

namespace permuted {
namespace {

std::string fault_in_arena(const Permutation& permutation, const Launcher& launch) {
  test::Arena arena(permutation);
  const DeviceBuffer memory(arena.memory().size());
  memory.upload(0, arena.memory());
  launch(arena.pointers(as_pointer(memory.address())), nullptr);
  memory.download(0, arena.memory());
  return arena.mismatch();
}

std::vector<test::PlannedCase> random_cases(int count) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedCase> cases(count);
  std::ranges::generate(cases, [&] {
    return test::random_staged_case(random, parse_architecture(architecture_of(0)));
  });
  return cases;
}

TEST_F(Gpu, RandomStagesMatchThePlainLoop) {
  expect_plans_exact(random_cases(300), fault_in_arena);
}

TEST_F(Gpu, ASampleOfStagesMatchesThePlainLoop) {
  expect_plans_exact(random_cases(40), fault_in_arena);
}

TEST_F(Gpu, CastsEveryNarrowValueAndEveryTieWithAndWithoutFloat8Instructions) {
  std::vector<test::PlannedCase> cases;
  for (const Permutation& cast : test::every_cast())
    cases.push_back({cast, choose_plan(classify(canonicalize(lower(cast))),
                                       parse_architecture(architecture_of(0)))});
  expect_plans_exact(cases, fault_in_arena);
  std::erase_if(cases, [](const test::PlannedCase& each) {
    return !each.permutation.destination_dtype.starts_with("float8");
  });
  expect_plans_exact(cases, fault_in_arena, "#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ 800\n");
}

TEST_F(Gpu, ExactKernelsWithStagesMatchThePlainLoop) {
  std::vector<test::PlannedCase> cases = random_cases(100);
  std::ranges::for_each(cases, test::make_exact);
  expect_plans_exact(cases, fault_in_arena);
}

TEST_F(Gpu, TheCodeForGpusBeforeAmpereGivesTheSameBytes) {
  std::vector<test::PlannedCase> cases = random_cases(40);
  for (const Permutation& cast : test::every_cast()) {
    if (cast.destination_dtype == "bfloat16")
      cases.push_back({cast, choose_plan(classify(canonicalize(lower(cast))),
                                         parse_architecture(architecture_of(0)))});
  }
  expect_plans_exact(cases, fault_in_arena, "#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ 750\n");
}

TEST_F(Gpu, BuiltInKernelsCastEveryNarrowValueAndEveryTie) {
  int served = 0;
  for (const Permutation& cast : test::every_cast()) {
    const Canonical problem = canonicalize(lower(cast));
    if (!bind_built_in(problem)) continue;
    ++served;
    for (const BuiltInImage& image : {built_in_image_for(0), built_in_images().back()})
      EXPECT_EQ(fault_in_arena(cast, make_built_in_launcher(problem, 0, image)), "")
          << test::describe(cast);
  }
  EXPECT_GE(served, 6);
}

TEST_F(Gpu, StagesComeThroughTheClient) {
  test::Random random(71);
  for (int round = 0; round < 25; ++round) {
    const Permutation permutation = test::random_staged_permutation(random, 600'000);
    EXPECT_EQ(fault_in_arena(permutation, launcher(permutation)), "")
        << test::describe(permutation);
  }
}

TEST_F(Gpu, ExecuteByIpcTakesAScaleAndPages) {
  const Permutation permutation{.dtype = "uint8",
                                .shape = {9, 50, 3},
                                .axes = {0, 2, 1},
                                .destination_dtype = "float16",
                                .scale = {.dtype = "float32", .shape = {3}},
                                .pages = Pages{.count = 7, .source_index_dtype = "int64"}};
  EXPECT_EQ(fault_in_arena(permutation,
                           [&](const Addresses& pointers, CUstream) {
                             v1::ExecuteRequest request = ipc_request(permutation, pointers);
                             share(pointers[kScale], *request.mutable_ipc()->mutable_scale());
                             share(pointers[kSourcePages],
                                   *request.mutable_ipc()->mutable_source_pages());
                             std::ignore = daemon_->channel().execute(request);
                           }),
            "");
}

}  // namespace
}  // namespace permuted
