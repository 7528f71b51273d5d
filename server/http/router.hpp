// From an HTTP request to a method of the Service: Connect's and gRPC's rules, and who may call.
#pragma once

#include <sys/types.h>

#include <variant>

#include "server/http/codec.hpp"
#include "server/http/metrics.hpp"
#include "server/service/service.hpp"

namespace permuted {

// What matters of a request before its body is read.
struct RequestHead {
  std::string_view method;
  std::string_view path;
  std::string_view content_type;
  std::string_view content_encoding;  // Or gRPC's header for it, as with the timeout.
  std::string_view authorization;
  std::string_view timeout;
  bool has_origin = false;
  bool is_grpc = false;
  bool is_unix = false;
  std::optional<uid_t> peer_user;
  bool is_surplus = false;  // Its connection or its stream is one too many.
  bool lacks_tls = false;   // It came in clear text to an address that has TLS.
};

struct Header {
  std::string_view name;
  std::string_view value;
};

struct Reply {
  unsigned status = 200;
  std::string_view content_type;
  std::string body;
  std::string body_tail;  // A large result follows the rest of the body, and is not copied into it.
  Header extra_header{};

  // For the log and the metrics, which leave pages out.
  bool is_page = false;
  std::optional<Error> error;
  std::string cache;
  std::string key;

  [[nodiscard]] Int body_bytes() const { return std::ssize(body) + std::ssize(body_tail); }
};

// The status is the code's own, unless one is given.
Reply error_reply(const Error& error, std::optional<unsigned> status = std::nullopt);

// For the I/O thread.
class Router {
 public:
  struct Method;

  // A request that may go on to send its body.
  struct Call {
    const Method* method;
    Encoding encoding;
    bool is_gzip;
    Caller caller;
    std::optional<std::chrono::milliseconds> timeout;
    std::string_view timeout_header;
    Int max_structure_bytes;
    Int max_body_bytes;
    std::string_view body_flags;  // They set that limit.

    // Throws unless the body may be this long, and holds buffers for it.
    void make_room_for(std::uint64_t body_bytes) const;
  };

  // A request for /readyz or gRPC's health service. It may have to wait for a first look at NVRTC.
  struct Probe {};
  // A request for gRPC's reflection service.
  struct Reflection {};
  using Verdict = std::variant<Call, Probe, Reflection, Reply>;

  Router(Service& service, Traffic& traffic, const DaemonSettings& settings);

  // Decides on the head alone, so that a stranger cannot make the daemon hold a body.
  [[nodiscard]] Verdict admit(const RequestHead& head);

  // Never throws. Past the call's timeout it answers, and lets the work finish unheard.
  Task<Reply> answer(Call call, std::string body);
  Task<Reply> answer_probe();

  // The name of the method at a path, or "unknown".
  [[nodiscard]] static std::string_view method_at(std::string_view path);
  // Logs and counts a request.
  void record(const CallRecord& call);

  // From now on /readyz and new calls fail.
  void start_draining() { is_draining_ = true; }
  [[nodiscard]] bool is_draining() const { return is_draining_; }

 private:
  [[nodiscard]] bool authenticate(const RequestHead& head) const;
  [[nodiscard]] std::optional<Verdict> page(const RequestHead& head);
  [[nodiscard]] Verdict route(const RequestHead& head) const;
  Task<Reply> invoke(Call call, std::string body);
  Task<Reply> invoke_with_timeout(Call call, std::string body);

  Service& service_;
  Traffic& traffic_;
  const DaemonSettings& settings_;
  Metrics metrics_;
  bool is_draining_ = false;
};

}  // namespace permuted
