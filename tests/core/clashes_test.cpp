#include "core/launch/clashes.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace permuted {
namespace {

// By listing every byte of every member.
bool shares_a_byte(const Permutation& permutation, const std::vector<Int>& starts) {
  std::set<Int> bytes;
  for (const Int start : starts) {
    for (Int i = 0; i < permutation.shape[0]; ++i) {
      for (Int j = 0; j < permutation.shape[1]; ++j) {
        const Int offset =
            i * permutation.destination_strides[0] + j * permutation.destination_strides[1];
        if (!bytes.insert(start + offset).second) return true;
      }
    }
  }
  return false;
}

TEST(Clashes, AmongInterleavedMembersAreFoundExactly) {
  std::mt19937 random(1);
  const auto between = [&](Int least, Int most) {
    return std::uniform_int_distribution<Int>(least, most)(random);
  };
  std::array<int, 2> verdicts{};
  for (int round = 0; round < 5000; ++round) {
    const Int count = between(4, 12);
    const Int width = between(1, 3);
    const Int step = between(1, 2);
    const Int pitch = count * width * step + between(0, 1);
    const Permutation permutation{
        .dtype = "uint8",
        .shape = {between(2, 4), width},
        .axes = {0, 1},
        .destination_strides = {between(0, 1) == 0 ? pitch : -pitch, step},
        .list_length = count};
    std::vector<Int> starts;
    Pointers pointers;
    const Int first = between(1000, 1100);
    for (Int i = 0; i < count; ++i) {
      const Int slip = between(0, count) == 0 ? between(-2 * pitch, 2 * pitch) : 0;
      starts.push_back(first + i * width * step + slip);
      pointers.destinations.push_back(as_pointer(starts.back()));
      pointers.sources.push_back(as_pointer(kMiB));
    }
    const bool is_shared = shares_a_byte(permutation, starts);
    ASSERT_EQ(find_clash(lower(permutation), pointers).has_value(), is_shared) << round;
    ++verdicts.at(is_shared ? 1 : 0);
  }
  EXPECT_GT(std::ranges::min(verdicts), 1000);
}

}  // namespace
}  // namespace permuted
