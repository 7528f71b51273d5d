#include <gmock/gmock.h>

#include "core/work/extent_ranges.hpp"
#include "core/work/work.hpp"
#include "tests/support/cases/evaluations.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

Evaluation sum_of(const std::vector<Int>& shape, const Evaluation::Input& other) {
  return {"a + b", {{"a", "bfloat16", shape}, other}};
}

TEST(Evaluations, TheHostMatchesThePlainLoop) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 400; ++round) {
    const Evaluation evaluation =
        test::random_evaluation(random, round % 50 == 0 ? 600'000 : 5'000);
    test::EvaluationArena arena(evaluation);
    Work(evaluation).run_on_host(arena.addresses());
    ASSERT_EQ(arena.mismatch(), "") << test::describe(evaluation);
  }
}

TEST(Evaluations, NoNumberIsInTheClass) {
  const auto class_with = [](double alpha, double beta) {
    return classify(canonicalize(lower(Evaluation{"a * alpha + 1 / (1 + beta)",
                                                  {{"a", "fp16", {64}},
                                                   {.name = "alpha", .value = alpha},
                                                   {.name = "beta", .value = beta}}})));
  };
  EXPECT_EQ(class_with(1, 0), class_with(0.5, -1));
  EXPECT_EQ(class_with(1, 0), class_with(0, 7));
}

TEST(Evaluations, ABareNameIsAPlainPermute) {
  EXPECT_EQ(classify(canonicalize(lower(Evaluation{"a", {{"a", "fp16", {999, 500}, {1, 999}}}}))),
            classify(canonicalize(lower(Permutation{"fp16", {500, 999}}))));
}

TEST(Evaluations, ChangingExtentsNeedFewClasses) {
  const std::vector<Int> shape{4, 100, 1024};
  for (const Evaluation::Input& other : {Evaluation::Input{"b", "bfloat16", {1024}},
                                         {"b", "float32", {4, 100, 1}},
                                         {"b", "bfloat16", shape, {102'400, 1, 100}},
                                         {"b", "bfloat16", shape, {204'800, 2048, 1}}}) {
    const Evaluation evaluation = sum_of(shape, other);
    EXPECT_LE(one_of_each_class(evaluation, std::array{ExtentRange{1, 1, 8192}}).size(), 24)
        << test::describe(evaluation);
  }
}

TEST(Evaluations, TheDestinationMayBeAnInputButNotOverlapOne) {
  std::array<std::uint16_t, 40> memory{};
  const auto checking = [&](const std::vector<Int>& strides, Int shift) {
    return [&, strides, shift] {
      const std::array<const void*, 2> arrays{&memory[20], &memory[shift]};
      Work(sum_of({4, 4}, {"b", "bfloat16", {4, 4}, strides}))
          .check(addresses_of(memory.data(), arrays));
    };
  };
  checking({4, 1}, 0)();
  EXPECT_THAT(checking({4, 1}, 1), test::is_refused("overlaps b"));
  EXPECT_THAT(checking({1, 4}, 0), test::is_refused("overlaps b"));
  EXPECT_THAT(checking({0, 1}, 0), test::is_refused("overlaps b"));
}

TEST(Evaluations, InputsAreChecked) {
  const auto with = [](const Evaluation::Input& other) {
    return [other] { lower(sum_of({4}, other)); };
  };
  EXPECT_THAT(with({"b"}), test::is_refused("b: give it exactly one"));
  EXPECT_THAT(with({.name = "b", .value = 1, .integer = 1}), test::is_refused("exactly one"));
  EXPECT_THAT(with({.name = "b", .imaginary = 1, .integer = 1}), test::is_refused("b.imaginary"));
  EXPECT_THAT(with({"a", "int8"}), test::is_refused("'a' is given twice"));
  EXPECT_THAT(with({"b c", "int8"}), test::is_refused("the name 'b c'"));
  EXPECT_THAT(with({"b", "bits8"}), test::is_refused("not numbers"));
  EXPECT_THAT(with({"b", "int8", {4}, {1, 1}}), test::is_refused("b.strides"));
  EXPECT_THAT(with({"b", "complex64", {4}, {}, 4}), test::is_refused("b.alignment"));
}

}  // namespace
}  // namespace permuted
