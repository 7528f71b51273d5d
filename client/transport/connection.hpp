#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "client/transport/address.hpp"
#include "client/transport/tls.hpp"

namespace permuted {

struct HttpRequest {
  std::string_view method = "POST";
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
};

struct HttpResponse {
  unsigned status = 0;
  std::string content_type;
  std::string body;
  std::string request_id;
  bool has_retry_after = false;  // The daemon is stopping, and has not run the call.
};

// One HTTP/1.1 connection, for one thread at a time.
class Connection {
 public:
  // With a context, it speaks TLS. `while_waiting` is as in ClientOptions.
  Connection(Descriptor socket, const Address& address, const TlsContext& tls,
             std::function<void()> while_waiting);
  // Ends the connection, even if a forked child has a copy of its descriptor.
  ~Connection();
  Connection(Connection&&) = default;

  // Blocks. Throws kUnavailable if the connection breaks, and kDeadlineExceeded after `patience`.
  HttpResponse exchange(const HttpRequest& request,
                        std::chrono::milliseconds patience = std::chrono::minutes(10));

 private:
  Descriptor socket_;
  std::string host_;
  std::shared_ptr<SSL> session_;
  std::function<void()> while_waiting_;
};

}  // namespace permuted
