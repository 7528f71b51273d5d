// The daemon that a user gets without naming one.
#pragma once

#include "client/sources/settings.hpp"
#include "client/transport/address.hpp"

namespace permuted {

// Part of what a daemon prints when another holds its socket's lock.
constexpr std::string_view kAlreadyServed = "is already served by another daemon";

// There can be none here, as in a sandbox that forbids processes or sockets. Or it hangs.
class NoPrivateDaemon : public Error {
 public:
  explicit NoPrivateDaemon(const Error& cause) : Error(cause) {}
};

// A socket on this machine, in a directory that only this user may enter, which is made if needed.
// Its name depends on the version and on each setting that a daemon inherits.
Address private_address(const std::string& nvrtc);

// A private address, and after it the sockets of daemons that differ only in their NVRTC or driver.
// Python finds an NVRTC that the program alone does not, so one user may have several.
std::vector<Address> addresses_like(const Address& address);

// What a private daemon is started with.
struct DaemonProgram {
  std::string path;
  std::vector<std::string> variables;
};
DaemonProgram find_daemon_program();

// Starts a daemon there, and returns once it listens. Returns what it printed if it would not
// start, as when another process won the race to serve.
std::optional<std::string> start_private_daemon(const DaemonProgram& program,
                                                const Address& address, const std::string& nvrtc);

}  // namespace permuted
