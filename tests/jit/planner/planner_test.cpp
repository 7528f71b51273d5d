#include "jit/planner/planner.hpp"

#include <numeric>
#include <set>

#include "core/work/extent_ranges.hpp"
#include "jit/codegen/render.hpp"
#include "jit/strategies/tiled/gather.hpp"
#include "tests/support/cases/problems.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;

ProblemClass class_of(const Permutation& permutation) {
  return classify(canonicalize(lower(permutation)));
}

Plan plan_of(const Permutation& permutation, const Strategy* strategy = nullptr) {
  return choose_plan(class_of(permutation), parse_architecture("sm_90"), strategy);
}

std::size_t kernels_for_sweep(const Permutation& permutation, Int axis) {
  std::set<std::string> sources;
  for (const Request& member :
       one_of_each_class(permutation, std::array{ExtentRange{axis, 1, 4096}})) {
    sources.insert(render_source(plan_of(std::get<Permutation>(member))));
  }
  return sources.size();
}

TEST(Planner, ASweepOfTokenCountsNeedsFewKernels) {
  EXPECT_LE(kernels_for_sweep({.dtype = "float16", .shape = {1, 4096}}, 0), 20);
  EXPECT_LE(kernels_for_sweep({.dtype = "float16", .shape = {1, 32, 128}, .axes = {1, 0, 2}}, 0),
            20);
  EXPECT_LE(
      kernels_for_sweep({.dtype = "float16", .shape = {8, 1, 32, 128}, .axes = {0, 2, 3, 1}}, 1),
      20);
}

TEST(Planner, EveryProblemIsInItsClassAndFitsEveryArchitecture) {
  test::Random random(3);
  for (int round = 0; round < 300; ++round) {
    const Permutation permutation =
        test::random_permutation(random, random.pick({kKiB, 4 * kMiB, 200 * kMiB, 20 * kGiB}));
    const Canonical canonical = canonicalize(lower(permutation));
    const Architecture architecture =
        parse_architecture(random.pick({"sm_80", "sm_86", "sm_90", "sm_120"}));
    const KernelConfig recipe = choose_plan(classify(canonical), architecture).config;
    EXPECT_GT(bind_launch(recipe, canonical).blocks, 0) << test::describe(permutation);
    EXPECT_LE(recipe.shared_bytes, architecture.shared_bytes_per_block());
    EXPECT_LE(recipe.threads, 1024);
  }
}

TEST(Planner, ServesTheHighestRank) {
  Permutation permutation{
      .dtype = "uint8", .shape = std::vector<Int>(64, 1), .axes = std::vector<Int>(64)};
  std::fill_n(permutation.shape.begin(), 40, 2);
  std::iota(permutation.axes.rbegin(), permutation.axes.rend(), 0);
  const Plan plan = plan_of(permutation);
  EXPECT_EQ(
      bind_launch(plan.config, canonicalize(lower(permutation))).blocks * plan.tile.rows.tile_bytes,
      kMaxElements);
}

TEST(Planner, PadsAMatrixTransposeToFewBankConflicts) {
  for (const char* dtype : {"uint8", "float16", "float32", "float64", "complex128"}) {
    const Plan plan = plan_of({.dtype = dtype, .shape = {8192, 8192}}, find_strategy("tiled"));
    EXPECT_LE(std::any_cast<strategies::tiled::Gather>(plan.tile.details).conflict_ways, 2)
        << dtype;
  }
}

// The quick estimate is poor for casts that widen, and for tiles with many bank conflicts.
TEST(Planner, TheShortlistFindsAboutWhatAWideSearchFinds) {
  const Architecture architecture = parse_architecture("sm_90");
  for (const Permutation& permutation : std::vector<Permutation>{
           {.dtype = "uint8",
            .shape = {165, 88, 43, 124},
            .axes = {1, 3, 0, 2},
            .destination_dtype = "float32"},
           {.dtype = "uint8", .shape = {148, 23, 3, 18874}, .axes = {1, 0, 3, 2}}}) {
    const Canonical problem = canonicalize(lower(permutation));
    const ProblemClass problem_class = exact_class(problem, classify(problem));
    const Plan best = best_plans(problem_class, architecture, *find_strategy("tiled"), 60).at(0);
    EXPECT_LT(choose_plan(problem_class, architecture).cost, 1.02 * best.cost);
  }
}

TEST(Planner, IndexWidthFollowsTheBytesSpanned) {
  EXPECT_EQ(class_of({.dtype = "float32", .shape = {16384, 16384}}).index_bytes, 4);
  EXPECT_EQ(class_of({.dtype = "float32", .shape = {32767, 32767}}).index_bytes, 8);
  EXPECT_EQ(class_of({.dtype = "uint8", .shape = {2, 2}, .source_strides = {-(Int{1} << 31), 1}})
                .index_bytes,
            8);
}

TEST(Planner, AForcedStrategyThatCannotServeNamesItsRule) {
  EXPECT_THAT([] { plan_of({.dtype = "float32", .shape = {4096, 4096}}, find_strategy("direct")); },
              is_refused("direct", "not contiguous on both sides"));
  EXPECT_THAT([] { parse_strategy("fast"); }, is_refused("strategy", "'fast'", "tiled"));
}

TEST(Planner, NamesTheRuleThatForbidsTma) {
  const auto forcing = [](const Permutation& permutation, const char* arch = "sm_90") {
    return [=] {
      choose_plan(classify(canonicalize(lower(permutation)), true), parse_architecture(arch),
                  find_strategy("tma"));
    };
  };
  const Permutation pitched{.dtype = "float32", .shape = {128, 1733}};
  EXPECT_THAT(forcing(pitched), is_refused("tma", "pitch must be a multiple of 16 bytes"));
  EXPECT_NE(plan_of(pitched).choice.strategy, find_strategy("tma"));
  EXPECT_THAT(forcing({.dtype = "bfloat16", .shape = {64, 64}, .source_alignment = 4}),
              is_refused("source's address", "16"));
  EXPECT_THAT(forcing({.dtype = "int32",
                       .shape = {32, 32},
                       .destination_strides = {64, 1},
                       .destination_alignment = 4}),
              is_refused("destination's address"));
  EXPECT_THAT(forcing({.dtype = "int32", .shape = {64, 64}}, "sm_89"),
              is_refused("sm_90 or later"));
  EXPECT_THAT(forcing({.dtype = "int32", .shape = {64, 64}, .source_strides = {0, 1}}),
              is_refused("positive"));
  EXPECT_THAT(forcing({.dtype = "int32", .shape = {4, 4, 4, 4, 4, 4}, .axes = {5, 4, 3, 2, 1, 0}}),
              is_refused("at most 5 axes"));
  EXPECT_THAT(forcing({.dtype = "int32", .source_layout = "SW_3_2_3 o 0 o (64,32):(32,1)"}),
              is_refused("swizzle"));
}

TEST(Planner, EveryTmaPlanIsWithinTheDriversRules) {
  test::Random random(8);
  int served = 0;
  for (int round = 0; round < 1500; ++round) {
    const Canonical canonical =
        canonicalize(lower(test::random_permutation(random, random.pick({4 * kMiB, 20 * kGiB}))));
    const Architecture architecture = parse_architecture(random.pick({"sm_90", "sm_120"}));
    const ProblemClass problem_class = classify(canonical, true);
    if (find_strategy("tma")->why_not(problem_class, architecture)) continue;
    ++served;
    const std::vector<Plan> plans =
        best_plans(problem_class, architecture, *find_strategy("tma"), 50);
    EXPECT_FALSE(plans.empty()) << to_string(problem_class);
    for (const Plan& plan : plans) {
      for (const Launch::Map& map : bind_launch(plan.config, canonical).maps)
        ASSERT_THAT(check_tensor_map(map.arguments), testing::IsEmpty())
            << to_string(problem_class);
    }
  }
  EXPECT_GT(served, 100);
}

TEST(Planner, TuningTriesThePickFirstAndNothingTwice) {
  const Permutation permutation{.dtype = "float16", .shape = {8184, 4096}};
  const std::vector<Plan> plans =
      tuning_candidates(class_of(permutation), parse_architecture("sm_90"));
  std::set<std::string> names;
  for (const Plan& plan : plans) names.insert(to_string(plan.choice));
  EXPECT_GT(plans.size(), 10);
  EXPECT_THAT(names, testing::Contains(testing::StartsWith("tma")));
  for (const Plan& plan : plans)
    EXPECT_TRUE(is_listed(class_of(permutation), parse_architecture("sm_90"), plan.choice));
  std::array<Choice, 3> foreign{plans[0].choice, plans[0].choice, plans[0].choice};
  foreign[0].source.whole = {7};
  foreign[1].group = (Int{1} << 57) - 1;
  foreign[2].threads = 1 << 20;
  for (const Choice& choice : foreign)
    EXPECT_FALSE(is_listed(class_of(permutation), parse_architecture("sm_90"), choice));
  EXPECT_EQ(names.size(), plans.size());
  EXPECT_EQ(to_string(plans[0].choice), to_string(plan_of(permutation).choice));
}

TEST(Architecture, TakesTheUsualSpellings) {
  for (const char* text : {"sm_90", "sm90", "90", "9.0"})
    EXPECT_EQ(parse_architecture(text).name, "sm_90");
  EXPECT_EQ(parse_architecture("sm_100f").number, 100);
  EXPECT_EQ(parse_architecture("10.7a").name, "sm_107a");
  for (const char* text : {"sm_61", "sm_090", "sm_80a", "sm_90f", "compute_61", "sm_90 -G", ""}) {
    EXPECT_THAT([&] { parse_architecture(text); }, is_refused("arch", "sm_120"));
  }
}

TEST(ExtentRanges, PassOverExtentsThatAPatternCannotSplit) {
  const Permutation split{
      .dtype = "int8", .shape = {1}, .pattern = "(a b) -> b a", .sizes = {{"b", 16}}};
  EXPECT_FALSE(one_of_each_class(split, std::array{ExtentRange{0, 1, 64}}).empty());
  EXPECT_THAT([&] { one_of_each_class(split, std::array{ExtentRange{0, 1, 15}}); },
              is_refused("does not divide"));
  EXPECT_THAT([&] { one_of_each_class(split, std::array{ExtentRange{1, 1, 15}}); },
              is_refused("ranges", "axis 1"));
  EXPECT_THAT([&] { one_of_each_class(split, std::array{ExtentRange{0, 9, 8}}); },
              is_refused("ranges", "9 to 8"));
}

}  // namespace
}  // namespace permuted
