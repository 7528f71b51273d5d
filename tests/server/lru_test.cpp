#include "server/kernels/lru.hpp"

#include <gmock/gmock.h>

namespace permuted {
namespace {

TEST(Lru, ForgetsWhatWasUsedLongestAgo) {
  Lru<int> lru(2500);
  lru.insert("a", std::make_shared<int>(1), 1000);
  lru.insert("b", std::make_shared<int>(2), 1000);
  const auto held = lru.find("b");
  lru.find("a");
  lru.insert("c", std::make_shared<int>(3), 1000);
  EXPECT_EQ(lru.find("b"), nullptr);
  EXPECT_EQ(*lru.find("a") + *lru.find("c") + *held, 6);
  lru.insert("huge", std::make_shared<int>(4), 9000);
  EXPECT_LE(lru.bytes(), 2500);
}

}  // namespace

}  // namespace permuted
