#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "client/transport/address.hpp"
#include "client/transport/tls.hpp"

namespace permuted {

// Where a Valkey or Redis is, and how to log in.
struct RemoteServer {
  Address address;
  TlsContext tls;    // Set this if the address uses TLS.
  std::string user;  // Empty means the default one.
  std::string password;
  std::string database;  // Empty means 0.
};

// "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]", or the same with "valkey". With an "s"
// after either, it uses TLS. `field` names it
// in errors, which never show the password.
RemoteServer parse_remote_server(std::string_view field, std::string_view url);

// Without the user and the password.
std::string to_string(const RemoteServer& server);

struct RemoteSettings {
  std::optional<RemoteServer> server;
  std::string secret;  // Signs the entries.

  std::chrono::milliseconds connect_time{250};
  std::chrono::milliseconds operation_time{500};
  std::chrono::milliseconds rest_time{30'000};   // Between tries, once it has failed three times.
  std::chrono::milliseconds lease_time{10'000};  // How long a dead host can hold others up.
};

}  // namespace permuted
