// What HTTP/1.1 and HTTP/2 share: one connection, and the server that it belongs to.
#pragma once

#include <unordered_set>

#include "server/base/byte_stream.hpp"
#include "server/http/router.hpp"

namespace permuted {

// To close with bytes unread would reset a connection, and could destroy our last answer. So we
// read on for this long.
constexpr std::chrono::milliseconds kLingerTime{2000};

struct Link;

// For the I/O thread.
struct Front {
  using Clock = std::chrono::steady_clock;

  // A request, from its head to its reply.
  struct Request {
    std::string id;
    std::string_view method;
    Clock::time_point start;
  };

  asio::io_context& io;
  Router& router;
  Traffic& traffic;
  const TrafficLimits& limits;
  std::uint64_t next_id;
  int calls = 0;  // Those that are admitted, and are being read, run or answered.
  Clock::time_point last_call = Clock::now();
  std::unordered_set<Link*> links{};

  // It keeps the caller's id, if that is fit for a header and a log.
  Request begin(std::string_view path, std::string_view offered_id);
  void record(const Request& request, std::string_view peer, const Reply& reply) const;

  [[nodiscard]] std::chrono::milliseconds transfer_time(std::uint64_t bytes) const {
    return limits.body_time + std::chrono::seconds(bytes / kMiB);
  }
};

// What counts against one address's limit on connections.
struct Occupancy {
  int served = 0;   // Connections, and their streams beyond the first.
  int surplus = 0;  // Connections over the limit, which are held only to be told so.
};

struct Link {
  Link(Front& owner, Socket socket, bool is_unix_socket, Occupancy& of_address);
  ~Link() { front.links.erase(this); }

  // Those that TCP has taken from us, and the peer has not yet acknowledged.
  [[nodiscard]] int undelivered_bytes();

  // What a request's head does not say.
  [[nodiscard]] RequestHead blank_head() const {
    return {.is_unix = is_unix,
            .peer_user = peer_user,
            .is_surplus = is_surplus,
            .lacks_tls = lacks_tls};
  }
  [[nodiscard]] std::chrono::milliseconds head_time() const {
    return std::min(max_patience, front.limits.head_time);
  }

  Front& front;
  ByteStream stream;
  Occupancy& occupancy;
  bool is_unix;
  bool is_surplus;
  Counted in_occupancy;
  Counted in_traffic;
  std::chrono::milliseconds max_patience;  // For a head, and for the peer to close.
  std::optional<uid_t> peer_user;
  std::string peer;  // For the log.
  bool lacks_tls = false;
  bool is_lingering = false;  // It has said goodbye, and waits for the peer to close.
};

// `part` is of a request, and `flag` sets the time.
Error lateness_of(std::string_view part, std::chrono::milliseconds time, std::string_view flag);

// Each serves the connection until it ends. `first` has the bytes that are read already.
Task<void> serve_http1(std::shared_ptr<Link> link, std::string first);
Task<void> serve_http2(std::shared_ptr<Link> link, std::string first);

}  // namespace permuted
