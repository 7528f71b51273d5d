#include "core/base/cgroup.hpp"

#include <gtest/gtest.h>

#include "tests/support/system.hpp"

namespace permuted {
namespace {

void write_in(const test::TemporaryDirectory& root, const std::string& name, const char* text) {
  std::filesystem::create_directories(std::filesystem::path(root / name).parent_path());
  test::write_file(root / name, text);
}

TEST(Cgroup, TheMemoryLimitIsTheLeastOfTheGroupAndItsAncestors) {
  const test::TemporaryDirectory root;
  EXPECT_EQ(cgroup_memory_bytes(kGiB, root.path()), kGiB);
  write_in(root, "proc/self/cgroup", "4:memory:/old\n0::/pods/a:b\n");
  write_in(root, "sys/fs/cgroup/pods/a:b/memory.max", "max\n");
  write_in(root, "sys/fs/cgroup/pods/memory.max", "3000\n");
  write_in(root, "sys/fs/cgroup/other/memory.max", "1\n");
  EXPECT_EQ(cgroup_memory_bytes(kGiB, root.path()), 3000);
  // In a container, the group is the top of what is mounted, whatever its name.
  write_in(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  EXPECT_EQ(cgroup_memory_bytes(kGiB, root.path()), 2000);
}

TEST(Cgroup, TheQuotaIsRoundedUpToWholeCores) {
  const test::TemporaryDirectory root;
  write_in(root, "proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/old\n0::/pods/a\n");
  write_in(root, "sys/fs/cgroup/pods/a/cpu.max", "max 100000\n");
  write_in(root, "sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "-1\n");
  write_in(root, "sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cores(64, root.path()), 64);
  write_in(root, "sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cores(64, root.path()), 3);
  write_in(root, "sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "5000\n");
  EXPECT_EQ(cgroup_cores(64, root.path()), 1);
}

}  // namespace
}  // namespace permuted
