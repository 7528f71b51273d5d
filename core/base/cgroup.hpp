// The limits that Linux's control groups, of version 1 or 2, put on this process.
#pragma once

#include <filesystem>

#include "core/base/integers.hpp"

namespace permuted {

// Each gives `otherwise` unless a limit is lower. Tests pass another root.
Int cgroup_memory_bytes(Int otherwise, const std::filesystem::path& root = "/");
// The quota of CPU time, rounded up to whole cores.
Int cgroup_cores(Int otherwise, const std::filesystem::path& root = "/");

}  // namespace permuted
