#include <cstring>
#include <numeric>

#include "core/classify/problem_class.hpp"
#include "core/cpu/host_copy.hpp"
#include "tests/support/cases/layouts.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;
using testing::ElementsAre;

auto between_layouts(const std::string& source, const std::string& destination,
                     const std::vector<Int>& shape = {}) {
  return [=] {
    return lower({.dtype = "float16",
                  .shape = shape,
                  .source_layout = source,
                  .destination_layout = destination});
  };
}

TEST(LayoutViews, TheHostCopyMatchesPlainEvaluation) {
  test::Random random(9 + 1000 * GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 400; ++round) {
    const Permutation permutation = test::random_layout_permutation(random, 8000);
    test::Buffers buffers(permutation);
    const Problem problem = lower(permutation);
    ASSERT_EQ(problem.destination().span.bytes(), std::ssize(buffers.destination_view()));
    host_copy(problem, {buffers.destination(), buffers.source()});
    ASSERT_EQ(buffers.mismatch(), "") << test::describe(permutation);
  }
}

TEST(LayoutViews, ModesThatDoNotLineUpAreStillRight) {
  const Problem problem = between_layouts("((2,3)):((3,1))", "((3,2)):((2,1))")();
  EXPECT_FALSE(problem.source().remap.empty());
  const std::array<short, 6> source{0, 1, 2, 3, 4, 5};
  std::array<short, 6> destination{};
  host_copy(problem, {destination.data(), source.data()});
  EXPECT_THAT(destination, ElementsAre(0, 4, 3, 2, 1, 5));
}

TEST(LayoutViews, APatternMayLeadIntoALayout) {
  std::array<short, 8> source{};
  std::iota(source.begin(), source.end(), 0);
  std::array<short, 8> destination{};
  host_copy(lower({.dtype = "int16",
                   .shape = {2, 4},
                   .pattern = "a b -> (b a)",
                   .destination_layout = "SW_1_0_1 o 0 o 8:1"}),
            {destination.data(), source.data()});
  EXPECT_THAT(destination, ElementsAre(0, 4, 5, 1, 2, 6, 7, 3));
}

TEST(LayoutViews, TilesBecomeStridesAndChunkSwizzlesKeepWideElements) {
  const Problem problem =
      between_layouts("", "SW_3_3_3 o 0 o ((8,16),(64,4)):((64,512),(1,8192))")();
  EXPECT_THAT(problem.result_shape, ElementsAre(128, 256));
  const ProblemClass problem_class = classify(canonicalize(problem));
  EXPECT_EQ(problem_class.element_bytes, 16);
  EXPECT_EQ(to_string(problem_class.destination_remap), "SW_3_4_3");
  EXPECT_FALSE(contains(
      problem_class, canonicalize(between_layouts("", "((8,16),(64,4)):((64,512),(1,8192))")())));
}

TEST(LayoutViews, AreChecked) {
  EXPECT_THAT(between_layouts("", "(4,4):(1,3)"),
              is_refused("destination_layout", "not one-to-one"));
  EXPECT_THAT(between_layouts("", "SW_1_0_1 o 0 o (4,2):(1,0)"), is_refused("not one-to-one"));
  EXPECT_THAT(between_layouts("", "(2,4):(0,1) o 0 o 8:1"), is_refused("not one-to-one"));
  EXPECT_NO_THROW(between_layouts("(4,4):(1,0)", "")());
  EXPECT_THAT(between_layouts("(4,8):(1,4)", "", {8, 4}),
              is_refused("source_layout", "(4, 8)", "(8, 4)"));
  EXPECT_THAT(between_layouts("(4,8", ""), is_refused("source_layout", "column 5"));
  EXPECT_THAT(between_layouts("Sw<3,4,3> o smem_ptr[8b](unset) o 8:1", ""),
              is_refused("8 bits", "float16"));
  EXPECT_THAT(between_layouts("2:281474976710656", ""), is_refused("source_layout", "2^48"));
  EXPECT_THAT([] { lower({.dtype = "int8", .source_strides = {1}, .source_layout = "8:1"}); },
              is_refused("not both"));
}

}  // namespace
}  // namespace permuted
