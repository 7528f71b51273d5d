#include "server/http/daemon.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <boost/asio/signal_set.hpp>

#include "client/transport/private_daemon.hpp"
#include "core/base/error.hpp"
#include "server/base/host.hpp"
#include "server/http/http_server.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// One lock, held for life, decides who serves a path and who may unlink it. The lock's file is
// never removed, or two daemons could each hold a lock of that name.
Descriptor claim_socket_path(const Address& address) {
  Descriptor lock(
      open((address.path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock)
    fail(Code::kFailedPrecondition, "cannot listen on {}: {}", to_string(address),
         system_message(errno));
  std::string ignored;
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || connect_to(address, ignored)) {
    fail(Code::kFailedPrecondition, "{} {}", to_string(address), kAlreadyServed);
  }
  struct stat status {};
  if (lstat(address.path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode))
    unlink(address.path.c_str());
  return lock;
}

struct Listener {
  Descriptor lock;
  Descriptor socket;
  Address address;
};

// Gives it TLS if there is a certificate, unless it says "http://".
void secure_tcp(Address& address, const DaemonSettings& settings) {
  if (settings.token.empty())
    reject("--listen: TCP needs a token, on loopback too; set PERMUTED_TOKEN or --token-file");
  const bool has_certificate = !settings.tls.certificate.empty();
  if (address.scheme.empty() && has_certificate) address.scheme = "https";
  if (address.uses_tls() && !has_certificate)
    reject("--listen: {} needs --tls-certificate", to_string(address));
  if (address.is_exposed() && !settings.allows_cleartext) {
    reject(
        "--listen: {} would carry the token and kernels in clear text; give --tls-certificate and "
        "--tls-key, or add --allow-cleartext on a network that you trust",
        to_string(address));
  }
}

// Null if there is no certificate.
TlsContext read_tls_files(const TlsFiles& files) {
  if (!files.certificate.empty()) return server_context(files);
  if (!files.key.empty() || !files.authority.empty())
    reject("--tls-key and --tls-client-ca need --tls-certificate");
  return nullptr;
}

std::vector<Listener> open_listeners(DaemonSettings& settings) {
  for (Address& address : settings.addresses) {
    if (!address.is_unix()) secure_tcp(address, settings);
  }
  if (settings.detaches && std::ranges::none_of(settings.addresses, &Address::is_unix))
    reject("--detach: it logs beside a Unix socket, so add --listen unix:PATH");
  std::vector<Listener> listeners;
  for (Address& address : settings.addresses) {
    Descriptor lock = address.is_unix() ? claim_socket_path(address) : Descriptor();
    Descriptor socket = listen_on(address, settings.shares_with_group ? 0660 : 0600);
    listeners.push_back({std::move(lock), std::move(socket), address});
  }
  return listeners;
}

// Returns true in the child. It logs beside its first Unix socket.
bool detach(DaemonSettings& settings) {
  const pid_t child = fork();
  if (child < 0) fail(Code::kResourceExhausted, "cannot detach: {}", system_message(errno));
  if (child > 0) return false;
  setsid();
  const auto unix_socket = std::ranges::find_if(settings.addresses, &Address::is_unix);
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  const std::string path = unix_socket->path + ".log";

  const Descriptor log(
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (log) settings.log.path = path;
  dup2(nothing.get(), STDIN_FILENO);
  dup2(nothing.get(), STDOUT_FILENO);
  dup2(log ? log.get() : nothing.get(), STDERR_FILENO);
  std::error_code ignored;
  std::filesystem::current_path("/", ignored);
  return true;
}

void prepare_process(DaemonSettings& settings) {
  std::signal(SIGPIPE, SIG_IGN);
  // A cache over the file size limit must be a failed write, not our end.
  std::signal(SIGXFSZ, SIG_IGN);
  return_large_buffers();
  start_logging(settings.log);
  for (const std::string& name : settings.unknown_variables)
    spdlog::warn("ignoring {}, which is not a setting", name);
  // Connections must leave descriptors for workers and the cache.
  const Int room = raise_descriptor_limit() * 3 / 4 / std::ssize(settings.addresses);
  if (room < settings.traffic.connections) {
    spdlog::warn("the limit on open files leaves room for only {} connections (ulimit -n)", room);
    settings.traffic.connections = static_cast<int>(room);
  }
}

class Daemon {
 public:
  Daemon(const DaemonSettings& settings, TlsContext tls)
      : settings_(settings),
        service_(io_, settings, [this] { stop("asked to"); }),
        router_(service_, traffic_, settings),
        http_(io_, router_, traffic_, settings.traffic, std::move(tls)),
        signals_(io_, SIGTERM, SIGINT),
        hangups_(io_) {
    if (!settings.tls.certificate.empty()) hangups_.add(SIGHUP);
  }

  // The process ends in here, so that no unfinished request is unwound.
  [[noreturn]] void run(std::vector<Listener>& listeners) {
    for (Listener& listener : listeners) http_.serve(std::move(listener.socket), listener.address);
    start_detached(io_, reload_at_hangups());
    signals_.async_wait([this](boost::system::error_code, int) { stop("signalled"); });
    if (settings_.idle_exit > 0s) start_detached(io_, stop_when_idle());
    for (const Address& address : settings_.addresses)
      spdlog::info("listening on {}", to_string(address));
    notify_service_manager("READY=1");
    io_.run();
    for (const Address& address : settings_.addresses) {
      if (address.is_unix()) unlink(address.path.c_str());
    }
    finish_logging();
    std::quick_exit(EXIT_SUCCESS);
  }

 private:
  void stop(std::string_view why) {
    if (std::exchange(is_stopping_, true)) return;
    spdlog::info("stopping: {}", why);
    notify_service_manager("STOPPING=1");
    router_.start_draining();
    start_detached(io_, drain());
  }

  Task<void> reload_at_hangups() {
    while (true) {
      co_await hangups_.async_wait(asio::use_awaitable);
      try {
        http_.use(server_context(settings_.tls));
        spdlog::info("read the TLS files again");
      } catch (const Error& error) {
        spdlog::warn("keeping the TLS files as they were: {}", error.what());
      }
    }
  }

  Task<void> drain() {
    const Clock::time_point deadline = Clock::now() + settings_.drain_time;
    while ((http_.is_busy() || http_.is_delivering()) && Clock::now() < deadline)
      co_await sleep_for(2ms);
    if (http_.is_busy()) spdlog::warn("leaving calls unanswered (--drain-timeout)");
    io_.stop();
  }

  Task<void> stop_when_idle() {
    while (true) {
      const Clock::duration left = http_.last_call() + settings_.idle_exit - Clock::now();
      if (left <= 0s && !http_.is_busy()) break;
      co_await sleep_for(std::max<Clock::duration>(left, 100ms));
    }
    stop("idle");
  }

  const DaemonSettings& settings_;
  asio::io_context io_{1};
  Traffic traffic_;
  Service service_;
  Router router_;
  HttpServer http_;
  asio::signal_set signals_;
  asio::signal_set hangups_;
  bool is_stopping_ = false;
};

}  // namespace

void run_daemon(DaemonSettings settings) {
  TlsContext tls = read_tls_files(settings.tls);
  std::vector<Listener> listeners = open_listeners(settings);
  if (settings.detaches && !detach(settings)) return;
  prepare_process(settings);
  try {
    Daemon(settings, std::move(tls)).run(listeners);
  } catch (...) {
    finish_logging();
    throw;
  }
}

}  // namespace permuted
