// Calls to the daemon.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <permuted/permuted.hpp>

#include "client/address.hpp"
#include "client/connection.hpp"

namespace permuted {

constexpr std::string_view kServicePath = "/permuted.v1.KernelService/";

// Safe from any thread, and after fork: each call has a connection of its own. Calls are rare
// enough that connecting does not show.
class Channel {
 public:
  explicit Channel(const ClientOptions& options = {});

  // These start the private daemon if no other is named. All but an IPC Execute are tried again
  // if the daemon goes away in mid-call.
  [[nodiscard]] v1::GetKernelResponse get_kernel(const v1::GetKernelRequest& request) const;
  [[nodiscard]] v1::LookupKernelResponse lookup_kernel(
      const v1::LookupKernelRequest& request) const;
  [[nodiscard]] v1::ExecuteResponse execute(const v1::ExecuteRequest& request) const;
  [[nodiscard]] v1::ExplainResponse explain(const v1::ExplainRequest& request) const;
  [[nodiscard]] v1::TuneResponse tune(const v1::TuneRequest& request) const;
  [[nodiscard]] v1::CompileResponse compile(const v1::CompileRequest& request) const;
  [[nodiscard]] v1::GetStatusResponse get_status() const;
  void stop() const;

  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] bool is_private() const { return !named_; }
  [[nodiscard]] Address address() const;
  // Never starts a daemon.
  [[nodiscard]] bool is_listening() const;
  [[nodiscard]] Connection connect() const;

 private:
  template <class Response>
  Response call(std::string_view method, const google::protobuf::Message& request,
                bool may_repeat = true) const;
  [[nodiscard]] std::string post(std::string_view method, const std::string& body) const;

  [[nodiscard]] Descriptor connect_or_start(const Address& address) const;

  ClientOptions options_;  // With the environment's defaults filled in.
  std::optional<Address> named_;
};

}  // namespace permuted
