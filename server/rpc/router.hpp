// From an HTTP request to a method of the Service: Connect's rules, and who may call.
#pragma once

#include <sys/types.h>

#include <variant>

#include "server/rpc/codec.hpp"
#include "server/rpc/service.hpp"

namespace permuted {

// What matters of a request before its body is read.
struct RequestHead {
  std::string_view method;
  std::string_view path;
  std::string_view content_type;
  std::string_view content_encoding;
  std::string_view authorization;
  std::string_view timeout_ms;
  bool has_origin = false;
  bool is_unix = false;
  std::optional<uid_t> peer_user;
};

struct Reply {
  unsigned status = 200;
  std::string_view content_type;
  std::string body;
};

Reply error_reply(const Error& error);

// For the I/O thread.
class Router {
 public:
  struct Method;

  // A request that may go on to send its body.
  struct Call {
    const Method* method;
    Encoding encoding;
    Caller caller;
    std::optional<std::chrono::milliseconds> timeout;
    Int max_body_bytes;
  };

  Router(asio::io_context& io, Service& service, const DaemonSettings& settings);

  // Decides on the head alone, so that a stranger cannot make the daemon hold a body.
  [[nodiscard]] std::variant<Call, Reply> admit(const RequestHead& head) const;

  // Never throws. Past the call's timeout it answers, and lets the work finish unheard.
  Task<Reply> answer(Call call, std::string body);

  // From now on /readyz fails.
  void start_draining() { is_draining_ = true; }
  // Calls whose work goes on, answered or not.
  [[nodiscard]] int running() const { return running_; }

 private:
  [[nodiscard]] Caller authenticate(const RequestHead& head) const;
  [[nodiscard]] std::variant<Call, Reply> route(const RequestHead& head) const;
  Task<Reply> invoke(Call call, std::string body);

  asio::io_context& io_;
  Service& service_;
  const DaemonSettings& settings_;
  bool is_draining_ = false;
  int running_ = 0;
};

}  // namespace permuted
