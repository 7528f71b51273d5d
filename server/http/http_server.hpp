#pragma once

#include "server/http/link.hpp"

namespace permuted {

// Accepts connections, with or without TLS, and tells HTTP/1.1 from HTTP/2 by their first bytes.
// For the I/O thread.
class HttpServer {
 public:
  HttpServer(asio::io_context& io, Router& router, Traffic& traffic, const TrafficLimits& limits,
             TlsContext tls);

  // Accepts connections on a listening socket until the I/O context stops.
  void serve(Descriptor listener, const Address& address);
  // For later connections.
  void use(TlsContext tls) { tls_ = std::move(tls); }

  // Whether an admitted call is being read, run or answered. Idle connections do not count.
  [[nodiscard]] bool is_busy() const { return front_.calls > 0 || front_.traffic.calls > 0; }
  // An HTTP/2 peer writes while it reads. After our exit that would reset its connection, and
  // destroy the rest of its reply.
  [[nodiscard]] bool is_delivering() const;
  [[nodiscard]] Front::Clock::time_point last_call() const { return front_.last_call; }

 private:
  Task<void> accept_all(Descriptor listener, Address address);

  Front front_;
  TlsContext tls_;
};

}  // namespace permuted
