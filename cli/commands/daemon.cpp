// status and stop. Neither starts a daemon.
#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/commands/progress.hpp"
#include "cli/flags/configuration.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/text.hpp"
#include "client/transport/channel.hpp"
#include "client/transport/private_daemon.hpp"
#include "core/base/error.hpp"
#include "jit/nvrtc/search.hpp"
#include "server/gpu/inventory.hpp"

namespace permuted {
namespace {

using Status = v1::GetStatusResponse;

// What keeps it from doing all of its job. To have no GPU is not among them.
std::vector<std::string> problems_of(const Status& status) {
  std::vector<std::string> problems(status.mismatches().begin(), status.mismatches().end());
  const Status::Cache& cache = status.cache();
  if (!status.nvrtc_fault().empty())
    problems.push_back("no kernel can be served: " + status.nvrtc_fault());
  if (!cache.disk_fault().empty())
    problems.push_back("nothing reaches the disk: " + cache.disk_fault());
  if (!cache.remote_fault().empty())
    problems.push_back("the remote cache is failing: " + cache.remote_fault());
  if (status.version() != PERMUTED_VERSION) {
    problems.push_back(fmt::format("the daemon has version {}, and this command has {}",
                                   status.version(), PERMUTED_VERSION));
  }
  return problems;
}

Json to_object(const Status::Cache& cache) {
  return {{"directory", cache.directory()},       {"is_read_only", cache.is_read_only()},
          {"disk_fault", cache.disk_fault()},     {"remote", cache.remote()},
          {"remote_fault", cache.remote_fault()}, {"memory_entries", cache.memory_entries()},
          {"memory_bytes", cache.memory_bytes()}, {"memory_hits", cache.memory_hits()},
          {"disk_hits", cache.disk_hits()},       {"remote_hits", cache.remote_hits()},
          {"compiles", cache.compiles()}};
}

Json to_object(const Status& status) {
  Json devices = Json::array();
  for (const auto& device : status.devices()) {
    devices.push_back({{"name", device.name()},
                       {"model", device.model()},
                       {"uuid", device.uuid()},
                       {"arch", device.arch()},
                       {"memory_bytes", device.memory_bytes()}});
  }
  Json object{{"running", status.pid() != 0},
              {"version", status.version()},
              {"addresses", to_array(status.addresses())},
              {"driver", status.driver()},
              {"devices", devices},
              {"device_fault", status.device_fault()},
              {"nvrtc", status.nvrtc()},
              {"nvrtc_fault", status.nvrtc_fault()},
              {"problems", problems_of(status)}};
  if (status.pid() == 0) return object;
  Json workers = Json::array();
  for (const auto& worker : status.workers())
    workers.push_back({{"role", worker.role()}, {"pid", worker.pid()}});
  object.update({{"pid", status.pid()},
                 {"uptime_seconds", status.uptime_seconds()},
                 {"requests", status.requests()},
                 {"workers", workers},
                 {"worker_restarts", status.worker_restarts()},
                 {"cache", to_object(status.cache())}});
  return object;
}

std::string format_uptime(std::uint64_t seconds) {
  for (const auto& [name, unit] : {std::pair{"days", 86400U}, {"hours", 3600U}, {"minutes", 60U}}) {
    if (seconds >= 2 * unit) return fmt::format("{} {}", seconds / unit, name);
  }
  return fmt::format("{} s", seconds);
}

void print_machine(const Status& status) {
  print_field("driver", status.driver().empty() ? "" : "for CUDA " + status.driver());
  for (const auto& device : status.devices()) {
    print_field(device.name(),
                fmt::format("{}, {}, {}, {}", device.model(), device.arch(),
                            format_bytes(static_cast<Int>(device.memory_bytes())), device.uuid()));
  }
  if (status.devices().empty()) {
    print_field("GPU", "none, so data moves on the CPU, and compiling needs --arch");
    print_field("", status.device_fault());
  }
  print_field("NVRTC", status.nvrtc().empty() ? "none" : status.nvrtc());
}

std::string format_workers(const Status& status) {
  std::map<std::string, std::vector<int>> by_role;
  for (const auto& worker : status.workers()) by_role[worker.role()].push_back(worker.pid());
  std::vector<std::string> roles;
  roles.reserve(by_role.size());
  for (const auto& [role, pids] : by_role) {
    roles.push_back(pids.size() == 1 ? fmt::format("{} (pid {})", role, pids[0])
                                     : fmt::format("{} ({} of them)", role, pids.size()));
  }
  return fmt::to_string(fmt::join(roles, ", "));
}

void print_work(const Status& status) {
  print_field("workers", format_workers(status));
  if (status.worker_restarts() > 0)
    print_field("restarts", fmt::format("{}; the log says why", status.worker_restarts()));
  const Status::Cache& cache = status.cache();
  print_field("memory",
              fmt::format("{} hits; {} kept, in {}", cache.memory_hits(), cache.memory_entries(),
                          format_bytes(static_cast<Int>(cache.memory_bytes()))));
  print_field("disk", cache.directory().empty()
                          ? "none"
                          : fmt::format("{} hits; {}{}", cache.disk_hits(), cache.directory(),
                                        cache.is_read_only() ? " (read-only)" : ""));
  if (!cache.remote().empty())
    print_field("remote", fmt::format("{} hits; {}", cache.remote_hits(), cache.remote()));
  print_field("compiles", std::to_string(cache.compiles()));
}

void print_status(const Status& status) {
  const bool is_running = status.pid() != 0;
  print_field("daemon", is_running
                            ? fmt::format("permuted {}, pid {}, up {}, {} requests",
                                          status.version(), status.pid(),
                                          format_uptime(status.uptime_seconds()), status.requests())
                            : "none is running; one starts when it is needed");
  for (const std::string& address : status.addresses()) print_field("address", address);
  print_machine(status);
  if (is_running) print_work(status);
  for (const std::string& problem : problems_of(status)) print_field("PROBLEM", problem);
}

// A named daemon is taken to be running, so that it is an error if it does not answer.
std::vector<Channel> daemons_of(const Channel& channel) {
  return channel.is_private() ? channel.running_daemons() : std::vector{channel};
}

// What a daemon would find if it started now.
Status status_without_daemon(const Channel& channel) {
  Status status;
  status.set_version(PERMUTED_VERSION);
  status.add_addresses(to_string(channel.address()));
  try {
    setenv("PERMUTED_NVRTC", nvrtc_setting(configure().nvrtc).c_str(), 1);
  } catch (const Error& error) {
    status.add_mismatches(fmt::format("no daemon can start: {}", error.what()));
  }
  std::vector<internal::CompilerLibrary> nvrtc;
  try {
    nvrtc = InstalledNvrtc().open_all();
  } catch (const Error& error) {
    status.set_nvrtc_fault(error.what());
  }
  write_health(take_inventory(), nvrtc, status);
  return status;
}

}  // namespace

void status_command(const CommonOptions& common) {
  const Channel own(common.client);
  const std::vector<Channel> daemons = daemons_of(own);
  const Channel& channel = daemons.empty() ? own : daemons.front();
  const std::optional<Status> running = channel.status_if_running();
  if (!running && !channel.is_private())
    fail(Code::kUnavailable, "the daemon at {} was stopping", to_string(channel.address()));
  const Status status = running ? *running : status_without_daemon(channel);
  common.json ? fmt::print("{}\n", to_line(to_object(status))) : print_status(status);
  if (const std::size_t count = problems_of(status).size(); count > 0)
    fail(Code::kFailedPrecondition, "found {} problem{}", count, count == 1 ? "" : "s");
}

void stop_command(const CommonOptions& common) {
  const std::vector<Channel> daemons = daemons_of(Channel(common.client));
  const bool was_running = !daemons.empty();
  for (const Channel& channel : daemons) {
    const Progress progress("waiting for requests in flight", 0);
    channel.stop();
  }
  fmt::print("{}\n", common.json   ? to_line({{"stopped", was_running}})
                     : was_running ? "Stopped."
                                   : "No daemon was running.");
}

}  // namespace permuted
