#include "core/base/cgroup.hpp"

#include <fstream>
#include <functional>

namespace permuted {
namespace {

using Path = std::filesystem::path;

// Calls visit(folder, is_version_2) for the process's group and each ancestor, which binds it too.
void for_each_group(const Path& root, const std::string& controller,
                    const std::function<void(const Path&, bool)>& visit) {
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "NUMBER:CONTROLLERS:PATH", with no controllers in version 2.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const Path mount = root / "sys/fs/cgroup" / (is_version_2 ? "" : controller);
    for (Path group = Path(path).relative_path();; group = group.parent_path()) {
      visit(mount / group, is_version_2);
      if (group.empty()) break;
    }
  }
}

}  // namespace

// In both of these, a file that is missing or says "max" sets no limit.
Int cgroup_memory_bytes(Int otherwise, const Path& root) {
  for_each_group(root, "memory", [&](const Path& folder, bool is_version_2) {
    Int bytes = 0;
    if (std::ifstream(folder / (is_version_2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes)
      otherwise = std::min(otherwise, bytes);
  });
  return otherwise;
}

Int cgroup_cores(Int otherwise, const Path& root) {
  for_each_group(root, "cpu", [&](const Path& folder, bool is_version_2) {
    Int quota = 0;
    Int period = 0;
    if (is_version_2) {
      std::ifstream(folder / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) otherwise = std::min(otherwise, ceil_div(quota, period));
  });
  return otherwise;
}

}  // namespace permuted
