#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "client/address.hpp"
#include "core/integers.hpp"
#include "server/compile/limits.hpp"

namespace permuted {

struct DaemonSettings {
  std::vector<Address> addresses;
  std::string token;               // Required for TCP.
  bool shares_with_group = false;  // Opens Unix sockets to the group that owns them.

  std::string cache_directory;  // Empty keeps the cache in memory only.
  Int disk_cache_bytes = 2 * kGiB;
  Int memory_cache_bytes = 256 * kMiB;
  CompileLimits compile_limits;

  std::chrono::seconds idle_exit{0};  // Zero means never.
  bool detaches = false;
};

}  // namespace permuted
