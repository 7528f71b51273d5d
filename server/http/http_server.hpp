#pragma once

#include "server/http/router.hpp"

namespace permuted {

// HTTP/1.1 on Unix and TCP sockets alike. For the I/O thread.
class HttpServer {
 public:
  HttpServer(asio::io_context& io, Router& router, Traffic& traffic, const TrafficLimits& limits);

  // Accepts connections on a listening socket until the I/O context stops.
  void serve(Descriptor listener, bool is_unix);

  // Whether an admitted call is being read, run or answered. Idle connections do not count.
  [[nodiscard]] bool is_busy() const { return calls_ > 0 || traffic_.calls > 0; }
  [[nodiscard]] std::chrono::steady_clock::time_point last_call() const { return last_call_; }

 private:
  class Session;

  Task<void> accept_all(Descriptor listener, bool is_unix);
  // The caller's own, if it is fit for a header and a log. Else one that no other request has.
  std::string request_id(std::string_view offered);

  asio::io_context& io_;
  Router& router_;
  Traffic& traffic_;
  const TrafficLimits& limits_;
  int calls_ = 0;
  std::uint64_t next_id_;
  std::chrono::steady_clock::time_point last_call_ = std::chrono::steady_clock::now();
};

}  // namespace permuted
