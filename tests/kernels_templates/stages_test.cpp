#include <gmock/gmock.h>

#include "tests/emulator/planned.hpp"
#include "tests/support/cases/staged.hpp"
#include "tests/support/errors.hpp"

namespace permuted::emulator {
namespace {

using Case = test::PlannedCase;

std::string fault_in_arena(KernelEntry entry, const Case& each) {
  test::Arena arena(each.permutation);
  // The input that leads is read as the source is.
  std::vector<std::span<const std::byte>> inputs{arena.sources(), arena.destinations(),
                                                 arena.factor_bytes(0), arena.factor_bytes(1)};
  const std::span<const std::byte> lead = inputs[each.plan.problem_class().stages.lead];
  inputs.erase(inputs.begin() + kDestination);
  const Outcome outcome =
      emulate(entry, each, {arena.pointers(), lead, arena.destinations(), inputs});
  return outcome.fault.value_or(arena.mismatch());
}

void expect_arenas_exact(const std::vector<Case>& cases) {
  const std::vector<KernelEntry> entries = build(cases);
  for (std::size_t i = 0; i < cases.size(); ++i)
    EXPECT_EQ(fault_in_arena(entries[i], cases[i]), "")
        << test::describe(cases[i].permutation) << "\n"
        << to_string(cases[i].plan.choice);
}

TEST(EmulatedStages, CastEveryNarrowValueAndEveryTie) {
  std::vector<Case> cases;
  for (const Permutation& cast : test::every_cast())
    cases.push_back(planned(cast, find_strategy("generic")));
  expect_arenas_exact(cases);
}

class RandomStages : public testing::TestWithParam<int> {};

TEST_P(RandomStages, MatchThePlainLoop) {
  test::Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(60);
  std::ranges::generate(cases, [&] { return test::random_staged_case(random, hopper()); });
  expect_arenas_exact(cases);
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomStages, testing::Range(0, 4));

TEST(EmulatedStages, TakeRowsThatSpanGaps) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(40);
  std::ranges::generate(cases, [&] { return test::random_staged_gapped_case(random, hopper()); });
  expect_arenas_exact(cases);
}

TEST(EmulatedStages, FewBlocksTakeAllTilesAndWaitBeforeTheyReuseSharedMemory) {
  const Permutation matrices{.dtype = "float16",
                             .shape = {5, 136, 200},
                             .axes = {0, 2, 1},
                             .list_length = 2,
                             .max_blocks = 2};
  const Case tiled = planned(matrices, find_strategy("tiled"));
  EXPECT_EQ(bind_launch(tiled.plan.config, canonicalize(lower(matrices))).blocks, 2);
  expect_arenas_exact({tiled, planned(matrices, find_strategy("turn")),
                       planned(matrices, find_strategy("generic"))});
}

TEST(EmulatedStages, AnExactKernelServesOtherCountsOfPagesAndTensors) {
  Permutation pages{.dtype = "float16",
                    .shape = {4, 192, 3, 128},
                    .axes = {0, 3, 2, 1},
                    .pages = Pages{.count = 3, .source_index_dtype = "int32"}};
  std::vector<Case> cases;
  for (const char* strategy : {"tiled", "turn", "generic"}) {
    for (const Int list_length : {0, 2}) {
      pages.list_length = list_length;
      test::make_exact(cases.emplace_back(planned(pages, find_strategy(strategy))));
    }
  }
  const std::vector<KernelEntry> entries = build(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (const Int count : {1, 17}) {
      Case other = cases[i];
      other.permutation.pages->count = count;
      if (other.permutation.list_length > 0) other.permutation.list_length = 3;
      EXPECT_EQ(fault_in_arena(entries[i], other), "") << to_string(other.plan.choice);
    }
  }
}

TEST(EmulatedStages, OverlappingTilesAddTheDestinationOnce) {
  const Permutation sum{
      .dtype = "float32", .shape = {301, 203}, .axes = {1, 0}, .scale = {0.5}, .beta = 2};
  expect_arenas_exact(
      {planned(sum, find_strategy("tiled")), planned(sum, find_strategy("generic"))});
}

TEST(EmulatedStages, TheLargestBlockInPlaceFitsWithFewBlocksAndWideIndices) {
  Permutation pages{
      .dtype = "int32", .shape = {3, 9, 2, 499}, .axes = {0, 2, 3, 1}, .in_place = true};
  for (const Int max_blocks : {0, 2}) {
    pages.max_blocks = max_blocks;
    ProblemClass problem_class = classify(canonicalize(lower(pages)), SizeClass::kLarge);
    problem_class.index_bytes = 8;
    const Plan plan = choose_plan(problem_class, hopper(), find_strategy("generic"));
    EXPECT_EQ(plan.choice.threads, 1024);
    expect_arenas_exact({{pages, plan}});
  }
}

TEST(EmulatedStages, APagedCacheTurnsInPlaceIfItsPagesFit) {
  Permutation cache{.dtype = "bfloat16",
                    .shape = {5, 2, 16, 8, 128},
                    .axes = {0, 1, 3, 2, 4},
                    .pages = Pages{.count = 3, .source_index_dtype = "int64"},
                    .in_place = true};
  const Case generic = planned(cache, find_strategy("generic"));
  expect_arenas_exact({planned(cache, find_strategy("tiled")), generic});
  const KernelEntry racing =
      build({generic}, Mutation{"strategies/generic.cuh", "barrier();", ""})[0];
  EXPECT_NE(fault_in_arena(racing, generic), "");
  cache.shape[2] = 128;
  EXPECT_THAT([&] { planned(cache); },
              test::is_refused("in_place", "262144 bytes", "shared memory"));
}

}  // namespace
}  // namespace permuted::emulator
