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

  [[nodiscard]] bool is_unix() const { return !path.empty(); }
};

// Takes "unix:PATH", "HOST:PORT" and "http://HOST:PORT". `field` names it in errors.
Address parse_address(std::string_view field, std::string_view text);
std::string to_string(const Address& address);

// A blocking socket. On failure it is invalid, and `why` says what went wrong.
Descriptor connect_to(const Address& address, std::string& why);

// A listening socket. A Unix socket gets the file mode given, and a port of 0 becomes the real one.
Descriptor listen_on(Address& address, mode_t mode);

}  // namespace permuted
