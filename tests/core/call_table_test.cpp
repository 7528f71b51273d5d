#include "core/base/call_table.hpp"

#include <gtest/gtest.h>

namespace permuted {
namespace {

TEST(CallTable, StaysBoundedButKeepsWhatIsHeldOrRecurs) {
  CallTable<int, int> table;
  const auto add = [&](int key) { return table.add(key, std::make_shared<int>(key)); };
  const std::shared_ptr<int> held = add(-1);
  const std::weak_ptr<int> recurring = add(-2);
  for (int key = 0; key < 20'000; ++key) {
    const std::size_t forgotten = table.forgotten();
    add(key);
    ASSERT_LE(table.forgotten() - forgotten, 2);
    // As each layer of a model would.
    ASSERT_EQ(*table.find(key), key);
    if (key % 100 == 0) std::ignore = table.find(-2);
  }
  EXPECT_FALSE(recurring.expired());
  EXPECT_LE(table.size(), 4096 + 4096 / 8);
  EXPECT_EQ(table.find(-1), held);
}

}  // namespace
}  // namespace permuted
