#include "server/remote_cache/remote_settings.hpp"

#include <charconv>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr std::string_view kDefaultPort = "6379";

[[noreturn]] void reject_url(std::string_view field, std::string_view why) {
  reject("{}: {}; the form is redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]", field, why);
}

std::string without_escapes(std::string_view field, std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      if (digits.size() != 2 ||
          std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end())
        reject_url(field, "a % in the user or the password must be written %25");
      i += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

Address address_in(std::string_view field, std::string_view text) {
  const bool has_port = text.find(':', text.rfind(']') + 1) != std::string_view::npos;
  try {
    // The scheme keeps a host that is called "unix" from being read as a path.
    return parse_address(field, has_port ? fmt::format("http://{}", text)
                                         : fmt::format("http://{}:{}", text, kDefaultPort));
  } catch (const Error&) {
    reject_url(field, "the host or the port is missing or malformed");
  }
}

}  // namespace

RemoteServer parse_remote_server(std::string_view field, std::string_view url) {
  const bool uses_tls = url.starts_with("rediss://") || url.starts_with("valkeys://");
  if (!uses_tls && !url.starts_with("redis://") && !url.starts_with("valkey://"))
    reject_url(field, "it must start with redis:// or valkey://, or for TLS with rediss://");
  url.remove_prefix(url.find("//") + 2);

  RemoteServer server;
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    const std::string_view login = url.substr(0, at);
    const std::size_t colon = login.find(':');
    // As in redis-cli, a login with no colon is a password.
    if (colon != std::string_view::npos)
      server.user = without_escapes(field, login.substr(0, colon));
    server.password = without_escapes(field, login.substr(colon + 1));
    url.remove_prefix(at + 1);
  }
  const std::size_t slash = url.find('/');
  if (slash != std::string_view::npos) server.database = url.substr(slash + 1);
  if (server.database.find_first_not_of("0123456789") != std::string::npos)
    reject_url(field, "the database must be a number");
  server.address = address_in(field, url.substr(0, slash));
  if (uses_tls) server.address.scheme = "https";
  return server;
}

std::string to_string(const RemoteServer& server) {
  return (server.address.uses_tls() ? "rediss://" : "redis://") + server.address.authority() +
         (server.database.empty() ? "" : "/" + server.database);
}

}  // namespace permuted
