// The server's only use of Beast, which is slow to compile.
#include "server/http/http_server.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <random>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "server/http/watchdog.hpp"

namespace permuted {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using namespace std::chrono_literals;
using Protocol = asio::generic::stream_protocol;
using Socket = asio::basic_stream_socket<Protocol, asio::io_context::executor_type>;
using Parser = http::request_parser<http::string_body>;
using Clock = std::chrono::steady_clock;

constexpr auto kLingerTime = 2000ms;
// Connections over the limit are held only to be told so. Any beyond these wait in the kernel.
constexpr int kMaxSurplus = 64;
// Only the first few may dawdle, so that a backlog moves, and a probe within it is answered.
constexpr int kPatientSurplus = 16;
constexpr auto kSurplusPatience = 1000ms;
constexpr auto kBacklogPatience = 20ms;
constexpr auto kWatchInterval = 50ms;
constexpr std::size_t kMaxIdBytes = 128;
// Beast reads no more at once than its buffer has room for.
constexpr std::size_t kHeadReadBytes = 2 * kKiB;
constexpr std::size_t kBodyReadBytes = 64 * kKiB;
// Beast would otherwise gather a chunk's size line or a trailer of any length.
constexpr std::size_t kMaxBufferBytes = 2 * kBodyReadBytes;

template <class Text>
std::string_view as_view(const Text& text) {
  return {text.data(), text.size()};
}

std::string head_of(const Reply& reply, std::string_view id, bool keeps_alive) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nX-Request-Id: {}\r\n{}"
      "Connection: {}\r\n\r\n",
      reply.status, as_view(http::obsolete_reason(http::int_to_status(reply.status))),
      reply.content_type, reply.body_bytes(), id, reply.extra_header,
      keeps_alive ? "keep-alive" : "close");
}

std::string host_at_other_end(const Socket& socket) {
  error_code error;
  const Protocol::endpoint end = socket.remote_endpoint(error);
  std::array<char, NI_MAXHOST> host{};
  if (!error)
    getnameinfo(end.data(), end.size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

}  // namespace

// One connection: its requests, one after another.
class HttpServer::Session {
 public:
  // It adds itself to `count`.
  Session(HttpServer& server, Socket socket, bool is_unix, bool is_surplus, int& count)
      : server_(server),
        socket_(std::move(socket)),
        watchdog_(server.io_, [this] { watched_ ? watch_caller() : give_up(); }),
        in_listener_(count),
        in_traffic_(server.traffic_.connections),
        is_unix_(is_unix),
        is_surplus_(is_surplus),
        max_patience_(!is_surplus                ? std::chrono::milliseconds::max()
                      : count <= kPatientSurplus ? kSurplusPatience
                                                 : kBacklogPatience),
        peer_user_(is_unix ? peer_user(socket_.native_handle()) : std::nullopt),
        peer_(peer_user_ ? fmt::format("uid:{}", *peer_user_) : host_at_other_end(socket_)) {}

  static Task<void> run(std::unique_ptr<Session> self) {
    try {
      // A connection that has not yet sent anything is not one that is kept alive.
      for (auto patience = self->head_time(); co_await self->serve_one(patience);)
        patience = self->server_.limits_.keep_alive;
      co_await self->linger();
    } catch (const std::exception&) {
      // This is how most connections end: the peer has closed it, or was too slow.
    }
  }

 private:
  struct Request {
    std::string id;
    std::string_view method;
    Clock::time_point start;
  };

  // Returns whether the connection can take another request.
  Task<bool> serve_one(std::chrono::milliseconds patience) {
    if (buffer_.size() == 0) {
      allow(patience, Socket::shutdown_both);
      buffer_.commit(
          co_await socket_.async_read_some(buffer_.prepare(kHeadReadBytes), asio::use_awaitable));
    }
    Parser parser;
    parser.body_limit(std::numeric_limits<std::uint64_t>::max());
    allow(head_time(), Socket::shutdown_receive);
    error_code error;
    co_await http::async_read_header(socket_, buffer_, parser,
                                     asio::redirect_error(asio::use_awaitable, error));
    const RequestHead head = head_of_request(parser.get());
    const Request request{server_.request_id(as_view(parser.get()["X-Request-Id"])),
                          Router::method_at(head.path), Clock::now()};
    if (error) {
      Reply reply = unreadable(error, "head", head_time(), "--header-timeout");
      co_return co_await send(request, std::move(reply), false);
    }

    Router::Verdict verdict = server_.router_.admit(head);
    if (std::holds_alternative<Router::Probe>(verdict)) {
      watchdog_.rest();
      Reply readiness = co_await server_.router_.answer_probe();
      verdict = std::move(readiness);
    }
    if (auto* reply = std::get_if<Reply>(&verdict))
      co_return co_await send(request, std::move(*reply), parser.is_done() && parser.keep_alive());
    const Router::Call& call = std::get<Router::Call>(verdict);
    const Counted counted(server_.calls_);
    const Disposal disposal(parser.get().body(),
                            parser.chunked() || parser.content_length().value_or(0) > kMiB);
    std::optional<Reply> refusal;
    if (!parser.is_done()) refusal = co_await read_body(parser, call);
    if (refusal) co_return co_await send(request, std::move(*refusal), false);

    watched_ = call.caller.has_left;
    watched_ ? watchdog_.allow(kWatchInterval) : watchdog_.rest();
    Task<Reply> answering = server_.router_.answer(call, std::move(parser.get().body()));
    Reply reply = co_await std::move(answering);
    // Past its timeout, a call is answered while its work still runs.
    if (watched_) *std::exchange(watched_, nullptr) = true;
    call.caller.buffers->cover(reply.body_bytes());
    server_.last_call_ = Clock::now();
    co_return co_await send(request, std::move(reply), parser.keep_alive());
  }

  [[nodiscard]] RequestHead head_of_request(const Parser::value_type& request) const {
    const std::string_view target = as_view(request.target());
    return {.method = as_view(request.method_string()),
            .path = target.substr(0, target.find('?')),
            .content_type = as_view(request[http::field::content_type]),
            .content_encoding = as_view(request[http::field::content_encoding]),
            .authorization = as_view(request[http::field::authorization]),
            .timeout_ms = as_view(request["Connect-Timeout-Ms"]),
            .has_origin = request.count(http::field::origin) > 0,
            .is_unix = is_unix_,
            .peer_user = peer_user_,
            .is_surplus = is_surplus_};
  }

  // Returns the refusal, if there is one.
  Task<std::optional<Reply>> read_body(Parser& parser, const Router::Call& call) {
    const std::uint64_t stated = parser.content_length().value_or(0);
    const auto time = transfer_time(parser.chunked() ? call.max_body_bytes : stated);
    error_code error;
    try {
      call.make_room_for(stated);
      parser.body_limit(call.max_body_bytes);
      allow(time, Socket::shutdown_receive);
      if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
        allow(time, Socket::shutdown_both);
        const std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
        co_await asio::async_write(socket_, asio::buffer(go_on), asio::use_awaitable);
        allow(time, Socket::shutdown_receive);
      }
      // A small body has usually come with its head.
      parser.eager(true);
      if (buffer_.size() > 0) buffer_.consume(parser.put(buffer_.data(), error));
      if (error == http::error::need_more) error = {};
      while (!error && !parser.is_done()) {
        buffer_.reserve(parser.chunked() ? kBodyReadBytes : std::min(stated, kBodyReadBytes));
        co_await http::async_read_some(socket_, buffer_, parser,
                                       asio::redirect_error(asio::use_awaitable, error));
        std::string& body = parser.get().body();
        call.make_room_for(body.size());
        // Growing by halves would copy it on this thread. Room that is not used costs no memory.
        if (parser.chunked() && std::ssize(body) > kMiB)
          body.reserve(std::min(call.max_body_bytes, server_.limits_.buffered_bytes));
      }
      if (error == http::error::body_limit) call.make_room_for(call.max_body_bytes + 1);
    } catch (const Error& refusal) {
      co_return error_reply(refusal);
    }
    if (error) co_return unreadable(error, "body", time, "--body-timeout");
    co_return std::nullopt;
  }

  [[nodiscard]] Reply unreadable(error_code error, std::string_view part,
                                 std::chrono::milliseconds time, std::string_view flag) const {
    if (!is_late_) return error_reply({Code::kInvalidArgument, "HTTP: " + error.message()});
    return error_reply({Code::kDeadlineExceeded, fmt::format("{}: it did not arrive within {} ({})",
                                                             part, format_seconds(time), flag)},
                       408);
  }

  // Returns whether the connection stays open.
  Task<bool> send(const Request& request, Reply reply, bool may_keep_alive) {
    if (!reply.is_page) {
      server_.router_.record({request.id, request.method, peer_, Clock::now() - request.start,
                              reply.error ? &*reply.error : nullptr, reply.cache, reply.key});
    }
    const bool keeps_alive = may_keep_alive && !is_surplus_ && !server_.router_.is_draining();
    const std::string head = head_of(reply, request.id, keeps_alive);
    const Disposal disposal(reply.body_tail, std::ssize(reply.body_tail) > kMiB);
    const std::array<asio::const_buffer, 3> buffers{
        asio::buffer(head) + std::exchange(head_bytes_sent_, 0), asio::buffer(reply.body),
        asio::buffer(reply.body_tail)};
    allow(transfer_time(reply.body_bytes()), Socket::shutdown_both);
    co_await asio::async_write(socket_, buffers, asio::use_awaitable);
    co_return keeps_alive;
  }

  // To close with a refused body unread would reset the connection, and could destroy our answer.
  Task<void> linger() {
    socket_.shutdown(Socket::shutdown_send);
    allow(std::min(kLingerTime, max_patience_), Socket::shutdown_both);
    while (true)
      co_await socket_.async_read_some(buffer_.prepare(kBodyReadBytes), asio::use_awaitable);
  }

  [[nodiscard]] std::chrono::milliseconds head_time() const {
    return std::min(max_patience_, server_.limits_.head_time);
  }

  [[nodiscard]] std::chrono::milliseconds transfer_time(std::uint64_t bytes) const {
    return server_.limits_.body_time + std::chrono::seconds(bytes / kMiB);
  }

  // When the time is up, reads end as if the peer had closed. With `shutdown_receive` we can still
  // say why.
  void allow(Clock::duration time, Socket::shutdown_type then) {
    when_late_ = then;
    watchdog_.allow(time);
  }

  // Over TCP, a peer that has left looks like one that has only finished sending. But it answers
  // data with a reset, and every reply starts with the same letter.
  void watch_caller() {
    pollfd peer{.fd = socket_.native_handle(), .events = POLLRDHUP};
    poll(&peer, 1, 0);
    if ((peer.revents & (POLLHUP | POLLERR)) != 0) return watched_->store(true);
    if (!is_unix_ && (peer.revents & POLLRDHUP) != 0 && head_bytes_sent_ == 0)
      head_bytes_sent_ = ::send(peer.fd, "H", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1 ? 1 : 0;
    watchdog_.allow(kWatchInterval);
  }

  void give_up() {
    is_late_ = true;
    error_code ignored;
    if (when_late_ == Socket::shutdown_both) return void(socket_.close(ignored));
    socket_.shutdown(when_late_, ignored);
    // Over TCP a peer can go on sending all the same.
    allow(std::min(kLingerTime, max_patience_), Socket::shutdown_both);
  }

  HttpServer& server_;
  Socket socket_;
  Watchdog watchdog_;
  boost::beast::flat_buffer buffer_{kMaxBufferBytes};
  Counted in_listener_;
  Counted in_traffic_;
  bool is_unix_;
  bool is_surplus_;
  std::chrono::milliseconds max_patience_;  // For a head, and for the peer to close.
  std::optional<uid_t> peer_user_;
  std::string peer_;
  Socket::shutdown_type when_late_ = Socket::shutdown_both;
  bool is_late_ = false;
  std::shared_ptr<std::atomic<bool>> watched_;  // Caller::has_left of the call that is running.
  std::size_t head_bytes_sent_ = 0;
};

HttpServer::HttpServer(asio::io_context& io, Router& router, Traffic& traffic,
                       const TrafficLimits& limits)
    : io_(io),
      router_(router),
      traffic_(traffic),
      limits_(limits),
      next_id_(std::uint64_t{std::random_device()()} << 32) {}

std::string HttpServer::request_id(std::string_view offered) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
  if (!offered.empty() && offered.size() <= kMaxIdBytes && std::ranges::all_of(offered, is_plain))
    return std::string(offered);
  return fmt::format("{:016x}", next_id_++);
}

void HttpServer::serve(Descriptor listener, bool is_unix) {
  start_detached(io_, accept_all(std::move(listener), is_unix));
}

Task<void> HttpServer::accept_all(Descriptor listener, bool is_unix) {
  // The protocol only labels sockets that are already open.
  asio::basic_socket_acceptor<Protocol, asio::io_context::executor_type> acceptor(
      io_, Protocol(AF_UNSPEC, 0), listener.release());
  int served = 0;
  int surplus = 0;
  bool was_failing = false;
  while (true) {
    while (served >= limits_.connections && surplus >= kMaxSurplus) co_await sleep_for(2ms);
    error_code error;
    Socket socket =
        co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (!std::exchange(was_failing, error.failed()) && error)
      spdlog::warn("cannot accept a connection: {}", error.message());
    if (error) {
      // Most likely there are no descriptors left, and it takes time for some to be freed.
      co_await sleep_for(250ms);
      continue;
    }
    const bool is_surplus = served >= limits_.connections;
    start_detached(
        io_, Session::run(std::make_unique<Session>(*this, std::move(socket), is_unix, is_surplus,
                                                    is_surplus ? surplus : served)));
  }
}

}  // namespace permuted
