// HTTP/1.1. It is the server's only use of Beast, which is slow to compile.
#include <poll.h>

#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include "core/base/error.hpp"
#include "server/http/link.hpp"
#include "server/http/watchdog.hpp"

namespace permuted {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using namespace std::chrono_literals;
using Parser = http::request_parser<http::string_body>;
using Clock = std::chrono::steady_clock;

constexpr auto kWatchInterval = 50ms;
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
  const auto [name, value] = reply.extra_header;
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nX-Request-Id: {}\r\n{}"
      "Connection: {}\r\n\r\n",
      reply.status, as_view(http::obsolete_reason(http::int_to_status(reply.status))),
      reply.content_type, reply.body_bytes(), id,
      name.empty() ? "" : fmt::format("{}: {}\r\n", name, value),
      keeps_alive ? "keep-alive" : "close");
}

// One connection: its requests, one after another.
class Http1Session {
 public:
  Http1Session(Link& link, std::string_view first)
      : link_(link),
        front_(link.front),
        stream_(link.stream),
        socket_(stream_.socket()),
        watchdog_(front_.io, [this] { watched_ ? watch_caller() : give_up(); }) {
    buffer_.commit(asio::buffer_copy(buffer_.prepare(kHeadReadBytes), asio::buffer(first)));
  }

  Task<void> run() {
    // GCC 12 miscompiles a co_await in the condition of a loop.
    for (bool is_open = true; is_open;) is_open = co_await serve_one();
    co_await linger();
  }

 private:
  using Request = Front::Request;

  // Returns whether the connection can take another request.
  Task<bool> serve_one() {
    if (buffer_.size() == 0) {
      allow(front_.limits.keep_alive, Socket::shutdown_both);
      buffer_.commit(
          co_await stream_.async_read_some(buffer_.prepare(kHeadReadBytes), asio::use_awaitable));
    }
    Parser parser;
    parser.body_limit(std::numeric_limits<std::uint64_t>::max());
    allow(link_.head_time(), Socket::shutdown_receive);
    error_code error;
    co_await http::async_read_header(stream_, buffer_, parser,
                                     asio::redirect_error(asio::use_awaitable, error));
    const RequestHead head = head_of_request(parser.get());
    const Request request = front_.begin(head.path, as_view(parser.get()["X-Request-Id"]));
    if (error) {
      Reply reply = unreadable(error, "head", link_.head_time(), "--header-timeout");
      co_return co_await send(request, std::move(reply), false);
    }

    Router::Verdict verdict = front_.router.admit(head);
    if (std::holds_alternative<Router::Probe>(verdict)) {
      watchdog_.rest();
      Reply readiness = co_await front_.router.answer_probe();
      verdict = std::move(readiness);
    }
    if (auto* reply = std::get_if<Reply>(&verdict))
      co_return co_await send(request, std::move(*reply), parser.is_done() && parser.keep_alive());
    const Router::Call& call = std::get<Router::Call>(verdict);
    const Counted counted(front_.calls);
    const Disposal disposal(parser.get().body(),
                            parser.chunked() || parser.content_length().value_or(0) > kMiB);
    std::optional<Reply> refusal;
    if (!parser.is_done()) refusal = co_await read_body(parser, call);
    if (refusal) co_return co_await send(request, std::move(*refusal), false);

    watched_ = call.caller.has_left;
    watched_ ? watchdog_.allow(kWatchInterval) : watchdog_.rest();
    Task<Reply> answering = front_.router.answer(call, std::move(parser.get().body()));
    Reply reply = co_await std::move(answering);
    // Past its timeout, a call is answered while its work still runs.
    if (watched_) *std::exchange(watched_, nullptr) = true;
    call.caller.buffers->cover(reply.body_bytes());
    front_.last_call = Clock::now();
    co_return co_await send(request, std::move(reply), parser.keep_alive());
  }

  [[nodiscard]] RequestHead head_of_request(const Parser::value_type& request) const {
    const std::string_view target = as_view(request.target());
    RequestHead head = link_.blank_head();
    head.method = as_view(request.method_string());
    head.path = target.substr(0, target.find('?'));
    head.content_type = as_view(request[http::field::content_type]);
    head.content_encoding = as_view(request[http::field::content_encoding]);
    head.authorization = as_view(request[http::field::authorization]);
    head.timeout = as_view(request["Connect-Timeout-Ms"]);
    head.has_origin = request.count(http::field::origin) > 0;
    return head;
  }

  // Returns the refusal, if there is one.
  Task<std::optional<Reply>> read_body(Parser& parser, const Router::Call& call) {
    const std::uint64_t stated = parser.content_length().value_or(0);
    const auto time = front_.transfer_time(parser.chunked() ? call.max_body_bytes : stated);
    error_code error;
    try {
      call.make_room_for(stated);
      parser.body_limit(call.max_body_bytes);
      allow(time, Socket::shutdown_receive);
      if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
        allow(time, Socket::shutdown_both);
        const std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
        co_await asio::async_write(stream_, asio::buffer(go_on), asio::use_awaitable);
        allow(time, Socket::shutdown_receive);
      }
      // A small body has usually come with its head.
      parser.eager(true);
      if (buffer_.size() > 0) buffer_.consume(parser.put(buffer_.data(), error));
      if (error == http::error::need_more) error = {};
      while (!error && !parser.is_done()) {
        buffer_.reserve(parser.chunked() ? kBodyReadBytes : std::min(stated, kBodyReadBytes));
        co_await http::async_read_some(stream_, buffer_, parser,
                                       asio::redirect_error(asio::use_awaitable, error));
        std::string& body = parser.get().body();
        call.make_room_for(body.size());
        // Growing by halves would copy it on this thread. Room that is not used costs no memory.
        if (parser.chunked() && std::ssize(body) > kMiB)
          body.reserve(std::min(call.max_body_bytes, front_.limits.buffered_bytes));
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
    return error_reply(lateness_of(part, time, flag), 408);
  }

  // Returns whether the connection stays open.
  Task<bool> send(const Request& request, Reply reply, bool may_keep_alive) {
    front_.record(request, link_.peer, reply);
    const bool keeps_alive = may_keep_alive && !link_.is_surplus && !front_.router.is_draining();
    const std::string head = head_of(reply, request.id, keeps_alive);
    const Disposal disposal(reply.body_tail, std::ssize(reply.body_tail) > kMiB);
    const std::array<asio::const_buffer, 3> buffers{
        asio::buffer(head) + std::exchange(head_bytes_sent_, 0), asio::buffer(reply.body),
        asio::buffer(reply.body_tail)};
    allow(front_.transfer_time(reply.body_bytes()), Socket::shutdown_both);
    co_await asio::async_write(stream_, buffers, asio::use_awaitable);
    co_return keeps_alive;
  }

  Task<void> linger() {
    socket_.shutdown(Socket::shutdown_send);
    allow(std::min(kLingerTime, link_.max_patience), Socket::shutdown_both);
    while (true)
      co_await socket_.async_read_some(buffer_.prepare(kBodyReadBytes), asio::use_awaitable);
  }

  // When the time is up, reads end as if the peer had closed. With `shutdown_receive` we can still
  // say why.
  void allow(Clock::duration time, Socket::shutdown_type then) {
    when_late_ = then;
    watchdog_.allow(time);
  }

  // Over TCP, a peer that has left looks like one that has only finished sending. But it answers
  // data with a reset, and every reply starts with the same letter. TLS clients never finish
  // sending early.
  void watch_caller() {
    pollfd peer{.fd = socket_.native_handle(), .events = POLLRDHUP};
    poll(&peer, 1, 0);
    const int left = POLLHUP | POLLERR | (stream_.has_tls() ? POLLRDHUP : 0);
    if ((peer.revents & left) != 0) return watched_->store(true);
    if (!link_.is_unix && (peer.revents & POLLRDHUP) != 0 && head_bytes_sent_ == 0)
      head_bytes_sent_ = ::send(peer.fd, "H", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1 ? 1 : 0;
    watchdog_.allow(kWatchInterval);
  }

  void give_up() {
    is_late_ = true;
    error_code ignored;
    if (when_late_ == Socket::shutdown_both) return stream_.close();
    socket_.shutdown(when_late_, ignored);
    // Over TCP a peer can go on sending all the same.
    allow(std::min(kLingerTime, link_.max_patience), Socket::shutdown_both);
  }

  Link& link_;
  Front& front_;
  ByteStream& stream_;
  Socket& socket_;
  Watchdog watchdog_;
  boost::beast::flat_buffer buffer_{kMaxBufferBytes};
  Socket::shutdown_type when_late_ = Socket::shutdown_both;
  bool is_late_ = false;
  std::shared_ptr<std::atomic<bool>> watched_;  // Caller::has_left of the call that is running.
  std::size_t head_bytes_sent_ = 0;
};

}  // namespace

Task<void> serve_http1(std::shared_ptr<Link> link, std::string first) {
  Http1Session session(*link, first);
  co_await session.run();
}

}  // namespace permuted
