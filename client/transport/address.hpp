// Where a daemon listens, and how to open a socket there.
#pragma once

#include <string>
#include <string_view>

#include "posix/posix.hpp"

namespace permuted {

struct Address {
  std::string path;  // Of a Unix socket, and absolute. Empty for TCP.
  std::string host;
  std::string port;
  std::string scheme{};  // "http", "https", or empty if none was given.

  [[nodiscard]] bool is_unix() const { return !path.empty(); }
  [[nodiscard]] bool uses_tls() const { return scheme == "https"; }
  // Whether others could read its traffic: it has no TLS, and does not name this host's loopback.
  [[nodiscard]] bool is_exposed() const;
  // "HOST:PORT".
  [[nodiscard]] std::string authority() const;
};

// Takes "unix:PATH", and "HOST:PORT" with or without "http://" or "https://". `field` names it in
// errors.
Address parse_address(std::string_view field, std::string_view text);
std::string to_string(const Address& address);

// A blocking socket. On failure it is invalid, and `why` says what went wrong.
Descriptor connect_to(const Address& address, std::string& why);

// A listening socket. A Unix socket gets the file mode given, and a port of 0 becomes the real one.
Descriptor listen_on(Address& address, mode_t mode);

}  // namespace permuted
