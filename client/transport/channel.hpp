// Calls to the daemon.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <permuted/permuted.hpp>

#include "client/transport/address.hpp"
#include "client/transport/connection.hpp"
#include "client/transport/private_daemon.hpp"

namespace permuted {

constexpr std::string_view kServicePath = "/permuted.v1.KernelService/";

// Safe from any thread, and after fork: each call has a connection of its own. Calls are rare
// enough that the cost of connecting does not matter.
class Channel {
 public:
  explicit Channel(const ClientOptions& options = {});

  // These start the private daemon if no other is named. All but an IPC Execute are tried again if
  // the daemon or its worker goes away in mid-call, and wait for a daemon that is being replaced.
  [[nodiscard]] v1::GetKernelResponse get_kernel(const v1::GetKernelRequest& request) const;
  [[nodiscard]] v1::LookupKernelResponse lookup_kernel(
      const v1::LookupKernelRequest& request) const;
  [[nodiscard]] v1::ExecuteResponse execute(const v1::ExecuteRequest& request) const;
  [[nodiscard]] v1::ExplainResponse explain(const v1::ExplainRequest& request) const;
  [[nodiscard]] v1::TuneResponse tune(const v1::TuneRequest& request) const;
  [[nodiscard]] v1::CompileResponse compile(const v1::CompileRequest& request) const;
  [[nodiscard]] v1::GetStatusResponse get_status() const;

  // These two never start a daemon, and wait for a daemon that is stopping to exit.
  [[nodiscard]] std::optional<v1::GetStatusResponse> status_if_running() const;
  void stop() const;

  // A copy for another thread. It calls nothing of the user's, and reads no variable of the
  // environment, which the user's threads may change meanwhile.
  [[nodiscard]] Channel for_background() const;

  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] bool is_private() const { return !named_; }
  // For a private channel: one for each daemon that listens at addresses_like() its own.
  [[nodiscard]] std::vector<Channel> running_daemons() const;
  [[nodiscard]] Address address() const;
  // Never starts a daemon.
  [[nodiscard]] bool is_listening() const;
  [[nodiscard]] Connection connect() const;

 private:
  template <class Response>
  Response call(std::string_view method, const google::protobuf::Message& request,
                bool may_repeat = true) const;
  [[nodiscard]] HttpRequest request_for(std::string_view method, std::string_view body) const;
  [[nodiscard]] std::string post(const HttpRequest& request, bool may_repeat) const;
  [[nodiscard]] std::optional<std::string> post_if_running(std::string_view method) const;
  void wait_until_gone() const;

  [[nodiscard]] Connection connection_over(Descriptor socket, const Address& where) const;
  [[nodiscard]] bool misses_probe(const Address& where) const;
  [[nodiscard]] std::function<void()> watch_for_hang(const Address& where) const;
  [[nodiscard]] Descriptor connect_or_start(const Address& address) const;
  [[nodiscard]] Descriptor connect_or_wait(const Address& address) const;
  void pause(std::chrono::milliseconds time) const;

  ClientOptions options_;  // With the environment's defaults filled in.
  std::optional<Address> named_;
  TlsContext tls_;
  // Where these are not set, they come from the environment at each call.
  std::optional<Address> private_address_;
  std::optional<DaemonProgram> program_;
  std::optional<std::chrono::milliseconds> connect_patience_;
};

}  // namespace permuted
