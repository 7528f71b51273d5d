#include <gmock/gmock.h>

#include "tests/emulator/planned.hpp"
#include "tests/support/cases/nibbles.hpp"

namespace permuted::emulator {
namespace {

std::string fault_in_nibbles(KernelEntry entry, const test::PlannedCase& each) {
  test::NibbleArena arena(each.permutation);
  const Outcome outcome =
      emulate(entry, each, {arena.pointers(), arena.sources(), arena.destinations()});
  if (!outcome.fault && std::cmp_not_equal(outcome.bytes_written, lower(each.permutation).bytes()))
    return "not each byte was written once";
  return outcome.fault.value_or(arena.mismatch());
}

class RandomTurns : public testing::TestWithParam<int> {};

TEST_P(RandomTurns, MatchThePlainLoop) {
  test::Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  const auto make = std::array{test::random_turn_case, test::random_nibble_case,
                               test::random_unaligned_nibble_case}[GetParam() % 3];
  std::vector<test::PlannedCase> cases(40);
  std::ranges::generate(cases, [&] { return make(random, hopper()); });
  const std::vector<KernelEntry> entries = build(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(fault_in_nibbles(entries[i], cases[i]), "")
        << cases[i].permutation.pattern << test::describe(cases[i].permutation) << "\n"
        << to_string(cases[i].plan.choice);
  }
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomTurns, testing::Range(0, 6));

void expect_each_to_break(const test::PlannedCase& each,
                          std::initializer_list<Mutation> mutations) {
  EXPECT_EQ(fault_in_nibbles(build({each})[0], each), "");
  for (const Mutation& mutation : mutations)
    EXPECT_NE(fault_in_nibbles(build({each}, mutation)[0], each), "") << mutation.before;
}

TEST(EmulatedTurns, NeedTheirBarrierAndTheirEdges) {
  const test::PlannedCase each = planned({.dtype = "uint8",
                                          .shape = {288, 144},
                                          .pattern = "( a ) ( b ) -> ( b ) ( a )",
                                          .sizes = {{"a", 288}, {"b", 288}},
                                          .source_strides = {144, 1},
                                          .destination_strides = {144, 1},
                                          .bits = 4},
                                         find_strategy("turn"));
  expect_each_to_break(each, {Mutation{"strategies/turn.cuh", "barrier();", ""},
                              Mutation{"strategies/turn.cuh", "< left_[axis]", "<= left_[axis]"}});
}

TEST(EmulatedNibbles, NeedTheirBarrierAndTheirEdges) {
  const test::PlannedCase each = planned({.dtype = "uint8",
                                          .shape = {302, 147},
                                          .pattern = "( a ) ( b ) -> ( b ) ( a )",
                                          .sizes = {{"a", 302}, {"b", 294}},
                                          .source_strides = {147, 1},
                                          .destination_strides = {151, 1},
                                          .bits = 4},
                                         find_strategy("nibbles"));
  expect_each_to_break(each, {Mutation{"strategies/nibbles.cuh", "barrier();", ""},
                              Mutation{"strategies/nibbles.cuh", "if (is_clipped)", "if (false)"},
                              Mutation{"strategies/nibbles.cuh", "byte + kWordBytes <= row.bytes",
                                       "byte < row.bytes"}});
}

}  // namespace
}  // namespace permuted::emulator
