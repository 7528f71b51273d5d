// The fuzz targets on seeded mutations of their seeds. `./dev fuzz` searches much further.
#include <gtest/gtest.h>

#include "core/base/error.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/cases/problems.hpp"

namespace permuted {
namespace {

using test::FuzzTarget;

constexpr int kRounds = 5000;

void mutate(std::string& input, const std::string& other, test::Random& random) {
  const Int at = random.between(0, std::ssize(input));
  const std::size_t digit = input.find_first_of("0123456789", at);
  switch (random.between(0, 4)) {
    case 0:
      input.replace(at, 1, 1, static_cast<char>(random.between(0, 255)));
      break;
    case 1:
      input.erase(at, random.between(1, 4));
      break;
    case 2:
      input.insert(at, other.substr(random.between(0, std::ssize(other)), random.between(1, 16)));
      break;
    default:
      if (digit == std::string::npos) break;
      input.replace(digit, 1,
                    random.pick({"0", "1", "2", "7", "-1", "64", "65536", "2147483648",
                                 "1099511627776", "9223372036854775807", "-9223372036854775808"}));
  }
}

class Fuzz : public testing::TestWithParam<FuzzTarget> {};

TEST_P(Fuzz, MutatedInputIsAcceptedOrRefusedCleanly) {
  const FuzzTarget& target = GetParam();
  for (const std::string& seed : target.seeds) EXPECT_NO_THROW(target.run(seed)) << in_quotes(seed);
  test::Random random(GTEST_FLAG_GET(random_seed));
  const auto any_seed = [&] {
    return target.seeds[random.between(0, std::ssize(target.seeds) - 1)];
  };
  int accepted = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string input = any_seed();
    for (Int count = random.between(1, 3); count > 0; --count) mutate(input, any_seed(), random);
    ASSERT_NO_THROW(accepted += is_accepted(target, input) ? 1 : 0) << in_quotes(input);
  }
  // Otherwise the mutations reach only the first checks, or none.
  EXPECT_GT(accepted, kRounds / 50);
  EXPECT_LT(accepted, kRounds - kRounds / 50);
}

INSTANTIATE_TEST_SUITE_P(Parsers, Fuzz, testing::ValuesIn(test::fuzz_targets()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace permuted
