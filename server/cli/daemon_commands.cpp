// status and stop. Neither starts a daemon.
#include <fmt/format.h>

#include <thread>

#include "client/channel.hpp"
#include "core/error.hpp"
#include "server/cli/commands.hpp"
#include "server/cli/output.hpp"
#include "server/cli/progress.hpp"
#include "server/cli/text.hpp"

namespace permuted {
namespace {

Json to_object(const v1::GetStatusResponse& status) {
  Json devices = Json::array();
  for (const auto& device : status.devices()) {
    devices.push_back({{"name", device.name()},
                       {"model", device.model()},
                       {"uuid", device.uuid()},
                       {"arch", device.arch()},
                       {"memory_bytes", device.memory_bytes()}});
  }
  Json workers = Json::array();
  for (const auto& worker : status.workers())
    workers.push_back({{"role", worker.role()}, {"pid", worker.pid()}});
  const v1::GetStatusResponse::Cache& cache = status.cache();
  return {{"running", true},
          {"version", status.version()},
          {"pid", status.pid()},
          {"addresses", to_array(status.addresses())},
          {"devices", devices},
          {"device_fault", status.device_fault()},
          {"nvrtc", status.nvrtc()},
          {"nvrtc_fault", status.nvrtc_fault()},
          {"workers", workers},
          {"requests", status.requests()},
          {"cache",
           {{"directory", cache.directory()},
            {"disk_fault", cache.disk_fault()},
            {"memory_entries", cache.memory_entries()},
            {"memory_bytes", cache.memory_bytes()},
            {"memory_hits", cache.memory_hits()},
            {"disk_hits", cache.disk_hits()},
            {"compiles", cache.compiles()}}}};
}

void print_status(const v1::GetStatusResponse& status) {
  fmt::print("daemon   permuted {}, pid {}, {} requests\n", status.version(), status.pid(),
             status.requests());
  for (const std::string& address : status.addresses()) fmt::print("listens  {}\n", address);
  for (const auto& device : status.devices()) {
    fmt::print("{:<8} {}, {}, {}, {}\n", device.name(), device.model(), device.arch(),
               format_bytes(static_cast<Int>(device.memory_bytes())), device.uuid());
  }
  if (status.devices().empty())
    fmt::print("GPU      none, so Execute uses the CPU: {}\n", status.device_fault());
  fmt::print("NVRTC    {}\n",
             status.nvrtc().empty() ? "none: " + status.nvrtc_fault() : status.nvrtc());
  std::vector<std::string> workers;
  for (const auto& worker : status.workers())
    workers.push_back(fmt::format("{} (pid {})", worker.role(), worker.pid()));
  if (!workers.empty()) fmt::print("workers  {}\n", fmt::join(workers, ", "));
  const v1::GetStatusResponse::Cache& cache = status.cache();
  fmt::print("cache    {}; {} kernels ({}) in memory\n",
             cache.directory().empty() ? "no disk" : cache.directory(), cache.memory_entries(),
             format_bytes(static_cast<Int>(cache.memory_bytes())));
  fmt::print("         {} memory hits, {} disk hits, {} compiles\n", cache.memory_hits(),
             cache.disk_hits(), cache.compiles());
  if (!cache.disk_fault().empty())
    fmt::print("         nothing reaches the disk: {}\n", cache.disk_fault());
}

// A named daemon that does not answer is an error instead.
bool is_resting(const Channel& channel) { return channel.is_private() && !channel.is_listening(); }

}  // namespace

void status_command(const CommonOptions& common) {
  const Channel channel(common.client);
  if (is_resting(channel)) {
    const std::string address = to_string(channel.address());
    if (common.json)
      return fmt::print("{}\n", to_line({{"running", false}, {"addresses", {address}}}));
    return fmt::print("No daemon is running. One starts when it is needed, at {}\n", address);
  }
  const v1::GetStatusResponse status = channel.get_status();
  common.json ? fmt::print("{}\n", to_line(to_object(status))) : print_status(status);
}

void stop_command(const CommonOptions& common) {
  using namespace std::chrono_literals;
  const Channel channel(common.client);
  const bool was_running = !is_resting(channel);
  if (was_running) {
    const Progress progress("waiting for requests in flight", 0);
    channel.stop();
    // The daemon gives up on them after 25 s. One still listening then is a new one.
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (channel.is_listening() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(5ms);
  }
  fmt::print("{}\n", common.json   ? to_line({{"stopped", was_running}})
                     : was_running ? "Stopped."
                                   : "No daemon was running.");
}

}  // namespace permuted
