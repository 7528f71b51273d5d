#include "cli/flags/serve_settings.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>

#include "cli/formats/files.hpp"
#include "cli/formats/text.hpp"
#include "client/transport/private_daemon.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "core/base/text.hpp"
#include "server/base/host.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;
using Text = const std::string&;

// Each compile worker holds about 80 MiB.
constexpr int kMaxDefaultWorkers = 16;
constexpr Int kMaxCount = 1 << 20;
// With an Execute's data in base64 beside it, Protobuf can parse no more.
constexpr Int kMaxBodyBytes = 256 * kMiB;

std::size_t index_of_word(Text origin, Text text, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, boost::to_lower_copy(text));
  if (found == words.end())
    reject("{}: {} is not one of {}", origin, in_quotes(text), fmt::join(words, ", "));
  return found - words.begin();
}

std::string read_secret(Text origin, Text path) {
  try {
    std::string secret = boost::trim_copy(
        std::string(InputFile(path == "-" ? path : path_setting(origin, path)).contents()));
    if (secret.empty()) reject("{} is empty", in_quotes(path));
    return secret;
  } catch (const Error& error) {
    reject("{}: {}", origin, error.what());
  }
}

class Table {
 public:
  void start_group(std::string group) { group_ = std::move(group); }

  Setting& add(std::string name, std::string form, std::string help, Setting::Reader read) {
    return settings.emplace_back(
        Setting{group_, std::move(name), std::move(form), std::move(help), std::move(read)});
  }

  void add(Text name, Text help, bool& is_on) {
    add(name, "", help, [&is_on](Text origin, Text text) { is_on = parse_boolean(origin, text); });
  }

  void add(Text name, Text help, int& count, int least) {
    add(name, "N", with_default(help, std::to_string(count)),
        [&count, least](Text origin, Text text) {
          const Int given = parse_integer(origin, text);
          if (given < least || given > kMaxCount)
            reject("{}: {} must be from {} to {}", origin, given, least, kMaxCount);
          count = static_cast<int>(given);
        });
  }

  void add(Text name, Text help, Int& bytes, Int most = std::numeric_limits<Int>::max()) {
    add(name, "SIZE", with_default(help, format_bytes(bytes)),
        [&bytes, most](Text origin, Text text) {
          bytes = parse_bytes(origin, text);
          if (bytes > most)
            reject("{}: {} is over {}", origin, in_quotes(text), format_bytes(most));
        });
  }

  void add(Text name, Text help, std::chrono::milliseconds& time) {
    add(name, "SECONDS", with_default(help, format_seconds(time)), [&time](Text origin, Text text) {
      time = parse_seconds(origin, text);
      if (time == 0ms) reject("{}: {} must be 0.001 or more", origin, in_quotes(text));
    });
  }

  void add_file(Text name, Text help, std::string& path) {
    add(name, "FILE", help, [&path](Text origin, Text text) { path = path_setting(origin, text); });
  }

  // A flag shows in the list of processes, so a secret comes from a variable or a file.
  void add_secret(Text name, Text help, std::string& secret) {
    add(name + "-file", "FILE", with_default(help, "$" + variable_for(name)),
        [&secret](Text origin, Text path) { secret = read_secret(origin, path); });
    secret = environment(variable_for(name).c_str());
  }

  std::vector<Setting> settings;

 private:
  static std::string with_default(Text help, Text value) {
    return fmt::format("{} (default {})", help, value);
  }

  std::string group_;
};

void add_access(Table& table, DaemonSettings& daemon) {
  table.start_group("Access");
  table
      .add("listen", "ADDRESS",
           "unix:PATH, or HOST:PORT with a token (default your private socket)",
           [&daemon](Text origin, Text text) {
             daemon.addresses.push_back(parse_address(origin, text));
           })
      .repeats = true;
  table.add("share-with-group", "Let the group of a Unix socket use it", daemon.shares_with_group);
  table.add_secret("token", "Holds the token for TCP", daemon.token);
  table.add_file("tls-certificate", "Serve TCP with TLS. SIGHUP reads these three files again",
                 daemon.tls.certificate);
  table.add_file("tls-key", "Its key (default the certificate's file)", daemon.tls.key);
  table.add_file("tls-client-ca", "Take only clients with a certificate from this authority",
                 daemon.tls.authority);
  table.add("allow-cleartext", "Go without TLS beyond loopback, on a network that you trust",
            daemon.allows_cleartext);
}

void add_caches(Table& table, ServeOptions& options) {
  DaemonSettings& daemon = options.daemon;
  table.start_group("Caches");
  table.add("cache-dir", "DIR", "(default ~/.cache/permuted)", [&daemon](Text origin, Text path) {
    daemon.cache_directory = path_setting(origin, path);
  });
  table.add("cache-size", "Of the kernels on disk", daemon.disk_cache_bytes);
  table.add("memory-cache-size", "Of the kernels in memory", daemon.memory_cache_bytes);
  table.add("tuning-refresh", "Notice another daemon's tuning within this", daemon.tuning_refresh);

  RemoteSettings& remote = daemon.remote;
  table.add("remote-cache", "URL", "rediss://HOST[:PORT], a Valkey or Redis that hosts share",
            [&remote](Text origin, Text url) {
              if (!url.empty()) remote.server = parse_remote_server(origin, url);
            });
  table.add_secret("remote-password", "Holds its password", options.remote_password);
  table.add_secret("remote-key", "Holds the key that signs its entries", remote.secret);
  table.add_file("remote-tls-ca", "Its authority (default the system's)",
                 options.remote_tls.authority);
  table.add_file("remote-tls-certificate", "Ours, if it asks for one",
                 options.remote_tls.certificate);
  table.add_file("remote-tls-key", "Its key (default the certificate's file)",
                 options.remote_tls.key);
  table.add("remote-connect-timeout", "To connect to it", remote.connect_time);
  table.add("remote-timeout", "For one operation", remote.operation_time);
  table.add("remote-rest", "Between tries, after three failures", remote.rest_time);
  table.add("remote-lease", "Until others take over a dead host's compile", remote.lease_time);
}

void add_workers(Table& table, ServeOptions& options) {
  CompileLimits& compile = options.daemon.compile_limits;
  PoolLimits& device = options.daemon.device_limits;
  table.start_group("Workers");
  table.add("nvrtc", "FILE", "The library, or folders to search first (default a search)",
            [&options](Text, Text path) { options.nvrtc = path; });
  table.add("compile-workers", "Compiles at once", compile.pool.workers, 1);
  table.add("compile-timeout", "For one compile", compile.pool.time);
  table.add("compile-memory", "For one compile", compile.memory_bytes);
  table.add("max-waiting-compiles", "Beside those that run", compile.pool.waiting, 0);
  table.add("device-timeout", "For one job on a GPU", device.time);
  table.add("max-waiting-executes", "For each GPU", device.waiting, 0);
}

void add_traffic(Table& table, TrafficLimits& limits) {
  table.start_group("Requests");
  table.add("max-connections", "For each address", limits.connections, 1);
  table.add("max-body", "Of a request, beside an Execute's data", limits.body_bytes, kMaxBodyBytes);
  table.add("max-inline", "Of that data, and of its result", limits.inline_bytes, kMaxInlineBytes);
  table.add("max-buffered", "Of all requests and replies", limits.buffered_bytes);
  table.add("header-timeout", "To read a request's head", limits.head_time);
  table.add("body-timeout", "To move a body, and 1 s for each MiB", limits.body_time);
  table.add("keep-alive", "Between a connection's requests", limits.keep_alive);
}

void add_life(Table& table, DaemonSettings& daemon) {
  table.start_group("The process");
  table.add("log-format", "FORMAT", "logfmt or json (default logfmt)",
            [&daemon](Text origin, Text text) {
              daemon.log.is_json = index_of_word(origin, text, {"logfmt", "json"}) == 1;
            });
  table.add("log-level", "LEVEL", "debug, info, warning or error (default info)",
            [&daemon](Text origin, Text text) {
              const std::vector<std::string> levels{"debug", "info", "warning", "error"};
              daemon.log.level = levels[index_of_word(origin, text, levels)];
            });
  table.add("drain-timeout", "For calls in flight at a stop", daemon.drain_time);
  table.add("idle-exit", "SECONDS", "Exit after this long with no call (default never)",
            [&daemon](Text origin, Text text) { daemon.idle_exit = parse_seconds(origin, text); });
  table.add("detach", "Return once it listens; it logs to SOCKET.log", daemon.detaches);
}

}  // namespace

std::string variable_for(std::string_view name) {
  std::string variable = "PERMUTED_" + boost::to_upper_copy(std::string(name));
  std::ranges::replace(variable, '-', '_');
  return variable;
}

ServeOptions default_serve_options() {
  DaemonSettings daemon;
  daemon.cache_directory = default_cache_directory();
  daemon.compile_limits.pool.workers = std::min(usable_cores(), kMaxDefaultWorkers);
  // The other half is for the copies that decoding and encoding make, the cache and the workers.
  daemon.traffic.buffered_bytes = std::min(daemon.traffic.buffered_bytes, memory_limit() / 2);
  return {.daemon = std::move(daemon)};
}

std::vector<Setting> settings_of(ServeOptions& options) {
  Table table;
  add_access(table, options.daemon);
  add_caches(table, options);
  add_workers(table, options);
  add_traffic(table, options.daemon.traffic);
  add_life(table, options.daemon);
  return std::move(table.settings);
}

}  // namespace permuted
