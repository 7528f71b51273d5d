#include "tests/support/cases/nibbles.hpp"

#include <gmock/gmock.h>

#include "core/cpu/host_copy.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

TEST(Nibbles, TheCpuPathMatchesThePlainLoop) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 200; ++i) {
    const Permutation permutation = test::random_nibble_permutation(random, i % 8 == 0);
    test::NibbleArena arena(permutation);
    host_copy(lower(permutation), arena.pointers());
    ASSERT_EQ(arena.mismatch(), "") << permutation.pattern << test::describe(permutation);
  }
}

TEST(Nibbles, ThatStayInPairsAreMovedAsBytes) {
  const Problem problem =
      lower({.dtype = "int32", .shape = {3, 5, 2}, .axes = {1, 0, 2}, .bits = 4});
  EXPECT_FALSE(problem.stages.exist());
  EXPECT_EQ(canonicalize(problem).source().element_bytes, 8);
  EXPECT_THAT(problem.result_shape, testing::ElementsAre(5, 3, 2));
}

TEST(Nibbles, WhatCannotBeDoneIsRefusedByName) {
  const auto lowering = [](const std::function<void(Permutation&)>& change) {
    Permutation permutation{.dtype = "int32", .shape = {16, 4}, .bits = 4};
    change(permutation);
    return [permutation] { lower(permutation); };
  };
  using test::is_refused;
  EXPECT_THAT(lowering([](Permutation& p) { p.bits = 2; }), is_refused("bits", "2 must be 4"));
  EXPECT_THAT(lowering([](Permutation& p) { p.shape[0] = 12; }),
              is_refused("bits", "12 values", "int32", "8"));
  EXPECT_THAT(lowering([](Permutation& p) { p.shape = {}; }), is_refused("bits", "no axis"));
  EXPECT_THAT(lowering([](Permutation& p) { p.source_strides = {1, 16}; }),
              is_refused("source_strides", "contiguous"));
  EXPECT_THAT(lowering([](Permutation& p) { p.destination_strides = {4, 2}; }),
              is_refused("destination_strides", "contiguous"));
  EXPECT_THAT(lowering([](Permutation& p) { p.destination_strides = {1, 1}; }),
              is_refused("destination_strides", "overlaps"));
  EXPECT_THAT(lowering([](Permutation& p) { p.destination_dtype = "int8"; }),
              is_refused("bits", "a cast"));
  EXPECT_THAT(lowering([](Permutation& p) { p.padded_shape = {24, 4}; }),
              is_refused("bits", "padding"));
}

}  // namespace
}  // namespace permuted
