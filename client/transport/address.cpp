#include "client/transport/address.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <functional>
#include <memory>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr timeval kConnectTimeout{.tv_sec = 10, .tv_usec = 0};

// Binds or connects a socket, and returns false with errno set if it cannot.
using Attach = std::function<bool(int socket, const sockaddr*, socklen_t)>;

Descriptor open_socket(const sockaddr* address, socklen_t size, const Attach& attach,
                       std::string& why) {
  Descriptor descriptor(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (descriptor && attach(descriptor.get(), address, size)) return descriptor;
  why = system_message(errno);
  return {};
}

Descriptor open_unix(const std::filesystem::path& path, const Attach& attach, std::string& why) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::string name = path;
  // An address holds about a hundred bytes. A longer path is reached through its open directory.
  Descriptor directory;
  if (name.size() >= sizeof address.sun_path) {
    directory = Descriptor(open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    name = fmt::format("/proc/self/fd/{}/{}", directory.get(), path.filename().string());
  }
  if (name.size() >= sizeof address.sun_path) {
    why = system_message(ENAMETOOLONG);
    return {};
  }
  name.copy(address.sun_path, name.size());
  return open_socket(reinterpret_cast<const sockaddr*>(&address), sizeof address, attach, why);
}

// Accepted sockets inherit these. A host that vanishes in mid-call is noticed within a minute.
void set_tcp_options(int socket) {
  const auto set = [socket](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 5);
}

Descriptor open_tcp(const Address& address, const Attach& attach, std::string& why) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &list)) {
    why = gai_strerror(error);
    return {};
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    Descriptor descriptor = open_socket(entry->ai_addr, entry->ai_addrlen, attach, why);
    if (!descriptor) continue;
    set_tcp_options(descriptor.get());
    return descriptor;
  }
  return {};
}

Descriptor open_address(const Address& address, const Attach& attach, std::string& why) {
  return address.is_unix() ? open_unix(address.path, attach, why) : open_tcp(address, attach, why);
}

std::string local_port(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXSERV> port{};
  getsockname(socket, address, &size);
  getnameinfo(address, size, nullptr, 0, port.data(), port.size(), NI_NUMERICSERV);
  return port.data();
}

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && end == text.end();
}

}  // namespace

Address parse_address(std::string_view field, std::string_view text) {
  constexpr std::string_view kUnix = "unix:";
  if (text.starts_with(kUnix) && text != kUnix) {
    return {.path = std::filesystem::absolute(text.substr(kUnix.size())).lexically_normal()};
  }
  const bool has_scheme = text.starts_with("http://") || text.starts_with("https://");
  const std::string_view scheme = text.substr(0, has_scheme ? text.find(':') : 0);
  std::string_view rest = text.substr(has_scheme ? text.find("//") + 2 : 0);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const std::size_t colon = rest.rfind(':');
  std::string_view host = rest.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || host.empty() || host.find('/') != std::string_view::npos ||
      !is_port(rest.substr(colon + 1))) {
    reject("{}: {} is not unix:PATH, HOST:PORT, http://HOST:PORT or https://HOST:PORT", field,
           in_quotes(text));
  }
  return {.host = std::string(host),
          .port = std::string(rest.substr(colon + 1)),
          .scheme = std::string(scheme)};
}

bool Address::is_exposed() const {
  in_addr v4{};
  in6_addr v6{};
  const bool is_loopback =
      host == "localhost" ||
      (inet_pton(AF_INET, host.c_str(), &v4) == 1 &&
       ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) ||
      (inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
  return !is_unix() && !uses_tls() && !is_loopback;
}

std::string Address::authority() const {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + host + "]" : host) + ":" + port;
}

std::string to_string(const Address& address) {
  if (address.is_unix()) return "unix:" + address.path;
  return (address.uses_tls() ? "https://" : "http://") + address.authority();
}

Descriptor connect_to(const Address& address, std::string& why) {
  return open_address(
      address,
      [](int socket, const sockaddr* name, socklen_t size) {
        setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &kConnectTimeout, sizeof kConnectTimeout);
        return TEMP_FAILURE_RETRY(connect(socket, name, size)) == 0;
      },
      why);
}

Descriptor listen_on(Address& address, mode_t mode) {
  std::string why;
  Descriptor listener = open_address(
      address,
      [&](int socket, const sockaddr* name, socklen_t size) {
        const int on = 1;
        setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        // Nobody can connect before listen(), so the mode is in place in time.
        return bind(socket, name, size) == 0 &&
               (!address.is_unix() || chmod(address.path.c_str(), mode) == 0) &&
               listen(socket, SOMAXCONN) == 0;
      },
      why);
  if (!listener)
    fail(Code::kFailedPrecondition, "cannot listen on {}: {}", to_string(address), why);
  if (!address.is_unix()) address.port = local_port(listener.get());
  return listener;
}

}  // namespace permuted
