#include "core/cpu/host_copy.hpp"

#include <atomic>
#include <thread>

#include "core/cpu/vectors/vectors.hpp"
#include "tests/support/cases/problems.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

TEST(HostCopy, MatchesThePlainLoop) {
  test::Random random(11);
  for (int round = 0; round < 400; ++round) {
    const Permutation permutation =
        test::random_permutation(random, round % 40 == 0 ? 5 * kMiB : random.pick({100, 200'000}));
    test::Buffers buffers(permutation);
    std::atomic<Int> reported = 0;
    host_copy(lower(permutation), {buffers.destination(), buffers.source()},
              [&](Int bytes) { reported += bytes; });
    ASSERT_EQ(buffers.mismatch(), "") << test::describe(permutation);
    ASSERT_EQ(reported, lower(permutation).bytes());
  }
}

void expect_exact(const Permutation& permutation, int threads = 0) {
  test::Buffers buffers(permutation);
  host_copy(lower(permutation), {buffers.destination(), buffers.source()}, {}, threads);
  EXPECT_EQ(buffers.mismatch(), "") << test::describe(permutation);
}

TEST(HostCopy, EachInstructionSetGivesTheSameBytes) {
  test::Random random(13);
  vectors::with_each_instruction_set([&] {
    for (int round = 0; round < 200 && !HasFailure(); ++round)
      expect_exact(test::random_permutation(random, random.pick({2'000, 100'000})));
  });
}

TEST(HostCopy, StreamsALargeResultToAnyAddress) {
  expect_exact(
      {.dtype = "float64", .shape = {1501, 1403}, .axes = {1, 0}, .destination_alignment = 8});
  expect_exact({.dtype = "float64", .shape = {7, 301, 1001}, .axes = {1, 0, 2}});
}

TEST(HostCopy, CallersShareTheThreadsAndAForkedChildHasItsOwn) {
  const Permutation matrix{.dtype = "float64", .shape = {700, 701}, .axes = {1, 0}};
  {
    const std::jthread other([&] { expect_exact(matrix, 3); });
    expect_exact(matrix, 4);
  }
  const auto in_child = [&] {
    expect_exact(matrix, 4);
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

TEST(HostCopy, RefusesATransposeOntoItself) {
  std::vector<float> matrix{1, 2, 3, 4};
  EXPECT_THAT(
      [&] {
        host_copy(lower({.dtype = "float32", .shape = {2, 2}}), {matrix.data(), matrix.data()});
      },
      test::is_refused("overlaps"));
  EXPECT_THAT(matrix, testing::ElementsAre(1, 2, 3, 4));
}

TEST(HostCopy, CopiesBetweenInterleavedSlices) {
  std::vector<int> pairs{1, 0, 2, 0, 3, 0};
  host_copy(
      lower({.dtype = "int32", .shape = {3}, .source_strides = {2}, .destination_strides = {-2}}),
      {&pairs[5], pairs.data()});
  EXPECT_THAT(pairs, testing::ElementsAre(1, 3, 2, 2, 3, 1));
}

}  // namespace
}  // namespace permuted
