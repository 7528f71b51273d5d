// A real daemon for one test.
#pragma once

#include <optional>

#include "client/transport/channel.hpp"
#include "tests/support/system.hpp"

namespace permuted::test {

std::string permuted_program();

// Hides any real GPU, so that a test means the same on every machine.
inline const Environment kNoGpu{{"CUDA_VISIBLE_DEVICES", "-1"}};

// It listens on a Unix socket and a loopback port, with a cache of its own unless one is named.
class Daemon {
 public:
  static constexpr const char* kToken = "test-token";

  explicit Daemon(Environment environment = kNoGpu, const std::vector<std::string>& flags = {});

  [[nodiscard]] ClientOptions unix_options() const { return {"unix:" + socket_path(), ""}; }
  [[nodiscard]] ClientOptions tcp_options(const std::string& token = kToken) const {
    return {tcp_address_, token};
  }
  [[nodiscard]] Channel channel() const { return Channel(unix_options()); }
  [[nodiscard]] std::string socket_path() const { return directory_ / "daemon.sock"; }
  [[nodiscard]] const std::string& directory() const { return directory_.path(); }
  [[nodiscard]] std::uint64_t compiles() const { return channel().get_status().cache().compiles(); }
  // Before this one, which is a request too.
  [[nodiscard]] std::uint64_t requests() const { return channel().get_status().requests() - 1; }

  // The first worker with this role, or 0.
  [[nodiscard]] pid_t worker(std::string_view role) const;

  Process& process() { return *process_; }
  // Kills it, and starts another on the same socket and cache.
  void restart();
  // Also on the same port.
  void restart_in_place();

 private:
  TemporaryDirectory directory_;
  std::vector<std::string> command_;
  Environment environment_;
  std::optional<Process> process_;
  std::string tcp_address_;
};

// One of examples/kernels, from its own folder.
Finished run_example(const std::string& name, const Daemon& daemon, Environment environment);

// The bytes of a whole GetKernel call, for a client that stalls or hangs up.
std::string raw_kernel_request(const Permutation& permutation);

v1::GetKernelRequest kernel_request(const Permutation& permutation,
                                    const std::string& arch = "sm_90");

}  // namespace permuted::test
