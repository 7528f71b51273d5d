#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "client/transport/address.hpp"
#include "core/base/integers.hpp"
#include "jit/cache/disk_store.hpp"
#include "server/base/log.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/remote_cache/remote_settings.hpp"
#include "server/workers/limits.hpp"

namespace permuted {

struct TrafficLimits {
  int connections = 4096;              // For each address, so that TCP cannot crowd a socket out.
  Int body_bytes = 4 * kMiB;           // Of a request, beside an Execute's data.
  Int inline_bytes = kMaxInlineBytes;  // That data, and its result.
  Int buffered_bytes = 8 * kGiB;       // Of all requests and replies together.
  std::chrono::milliseconds head_time = std::chrono::seconds(10);
  std::chrono::milliseconds body_time = std::chrono::seconds(30);  // And a second for each MiB.
  std::chrono::milliseconds keep_alive = std::chrono::seconds(120);
};

struct DaemonSettings {
  std::vector<Address> addresses;
  std::string token;               // Required for TCP.
  bool shares_with_group = false;  // Opens Unix sockets to the group that owns them.
  TlsFiles tls;
  bool allows_cleartext = false;  // Beyond loopback.

  std::string cache_directory;  // Empty keeps the cache in memory only.
  Int disk_cache_bytes = kDefaultCacheBytes;
  Int memory_cache_bytes = 256 * kMiB;
  RemoteSettings remote;
  // How long it may take to notice what another daemon has tuned.
  std::chrono::milliseconds tuning_refresh = std::chrono::seconds(60);

  TrafficLimits traffic;
  CompileLimits compile_limits;
  PoolLimits device_limits{.waiting = 256, .time = std::chrono::seconds(300)};

  LogSettings log;
  std::chrono::milliseconds drain_time = std::chrono::seconds(25);
  std::chrono::milliseconds idle_exit{0};  // Zero means never.
  bool detaches = false;
  std::vector<std::string> unknown_variables;  // To warn of, since they may be misspelt.
};

}  // namespace permuted
