#include "server/base/host.hpp"

#include <gtest/gtest.h>

#include "tests/support/system.hpp"

namespace permuted {
namespace {

void write_in(const test::TemporaryDirectory& root, const std::string& name, const char* text) {
  std::filesystem::create_directories(std::filesystem::path(root / name).parent_path());
  test::write_file(root / name, text);
}

TEST(MemoryLimit, IsTheLeastOfTheGroupAndItsAncestors) {
  const test::TemporaryDirectory root;
  EXPECT_GT(memory_limit(root.path()), 100 * kMiB);
  write_in(root, "proc/self/cgroup", "4:memory:/old\n0::/pods/a:b\n");
  write_in(root, "sys/fs/cgroup/pods/a:b/memory.max", "max\n");
  write_in(root, "sys/fs/cgroup/pods/memory.max", "3000\n");
  write_in(root, "sys/fs/cgroup/other/memory.max", "1\n");
  EXPECT_EQ(memory_limit(root.path()), 3000);
  // In a container, the group is the top of what is mounted, whatever its name.
  write_in(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  EXPECT_EQ(memory_limit(root.path()), 2000);
}

}  // namespace
}  // namespace permuted
