// The server's only use of Beast, which is slow to compile.
#include "server/rpc/http_server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include "core/error.hpp"

namespace permuted {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using namespace std::chrono_literals;
using Protocol = asio::generic::stream_protocol;
using Socket = asio::basic_stream_socket<Protocol, asio::io_context::executor_type>;
using Parser = http::request_parser<http::string_body>;
using Clock = std::chrono::steady_clock;

constexpr auto kKeepAlive = 120s;
constexpr auto kHeadTime = 10s;
constexpr auto kLingerTime = 2s;
// Beast reads no more at once than its buffer has room for.
constexpr std::size_t kHeadReadBytes = 2 * kKiB;
constexpr std::size_t kBodyReadBytes = 64 * kKiB;

Clock::duration transfer_time(std::uint64_t bytes) {
  return 30s + std::chrono::seconds(bytes / kMiB);
}

template <class Text>
std::string_view as_view(const Text& text) {
  return {text.data(), text.size()};
}

std::string head_of(const Reply& reply, bool keeps_alive) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}Connection: {}\r\n\r\n",
      reply.status, as_view(http::obsolete_reason(http::int_to_status(reply.status))),
      reply.content_type, reply.body.size(),
      reply.status == 405   ? "Allow: POST\r\n"
      : reply.status == 401 ? "WWW-Authenticate: Bearer\r\n"
                            : "",
      keeps_alive ? "keep-alive" : "close");
}

Reply unreadable(error_code error, Int max_body_bytes) {
  if (error != http::error::body_limit)
    return error_reply({Code::kInvalidArgument, "HTTP: " + error.message()});
  return error_reply(
      {Code::kResourceExhausted,
       fmt::format("body: it is over this method's limit of {} bytes", max_body_bytes)});
}

}  // namespace

// One connection: its requests, one after another.
class HttpServer::Session : public std::enable_shared_from_this<Session> {
 public:
  Session(HttpServer& server, Socket socket, bool is_unix)
      : server_(server),
        socket_(std::move(socket)),
        watchdog_(server.io_),
        is_unix_(is_unix),
        peer_user_(is_unix ? peer_user(socket_.native_handle()) : std::nullopt) {}

  static Task<void> run(std::shared_ptr<Session> self) {
    try {
      while (co_await self->serve_one()) {
      }
      co_await self->linger();
    } catch (const std::exception& exception) {
      spdlog::debug("a connection ended: {}", exception.what());
    }
  }

 private:
  // Returns whether the connection can take another request.
  Task<bool> serve_one() {
    if (buffer_.size() == 0) {
      allow(kKeepAlive);
      buffer_.commit(
          co_await socket_.async_read_some(buffer_.prepare(kHeadReadBytes), asio::use_awaitable));
    }
    Parser parser;
    parser.body_limit(std::numeric_limits<std::uint64_t>::max());
    allow(kHeadTime);
    error_code error;
    co_await http::async_read_header(socket_, buffer_, parser,
                                     asio::redirect_error(asio::use_awaitable, error));
    if (error) co_return co_await send(unreadable(error, 0), false);

    std::variant<Router::Call, Reply> verdict =
        server_.router_.admit(head_of_request(parser.get()));
    if (auto* reply = std::get_if<Reply>(&verdict))
      co_return co_await send(std::move(*reply), parser.is_done() && parser.keep_alive());
    const Router::Call call = std::get<Router::Call>(verdict);
    const Counted counted(server_.calls_);
    if (!parser.is_done()) error = co_await read_body(parser, call.max_body_bytes);
    if (error) co_return co_await send(unreadable(error, call.max_body_bytes), false);

    watchdog_.cancel();
    Reply reply = co_await server_.router_.answer(call, std::move(parser.get().body()));
    server_.last_call_ = Clock::now();
    co_return co_await send(std::move(reply), parser.keep_alive());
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
            .peer_user = peer_user_};
  }

  Task<error_code> read_body(Parser& parser, std::uint64_t max_bytes) {
    if (parser.content_length().value_or(0) > max_bytes) co_return http::error::body_limit;
    const std::uint64_t bytes = parser.content_length().value_or(max_bytes);
    parser.body_limit(max_bytes);
    allow(transfer_time(bytes));
    if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
      const std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(socket_, asio::buffer(go_on), asio::use_awaitable);
    }
    error_code error;
    // A small body has usually come with its head.
    parser.eager(true);
    if (buffer_.size() > 0) buffer_.consume(parser.put(buffer_.data(), error));
    if (error == http::error::need_more) error = {};
    if (error || parser.is_done()) co_return error;
    buffer_.reserve(std::min<std::uint64_t>(bytes, kBodyReadBytes));
    co_await http::async_read(socket_, buffer_, parser,
                              asio::redirect_error(asio::use_awaitable, error));
    co_return error;
  }

  // Returns `keeps_alive`.
  Task<bool> send(Reply reply, bool keeps_alive) {
    const std::string head = head_of(reply, keeps_alive);
    const std::array<asio::const_buffer, 2> buffers{asio::buffer(head), asio::buffer(reply.body)};
    allow(transfer_time(reply.body.size()));
    co_await asio::async_write(socket_, buffers, asio::use_awaitable);
    co_return keeps_alive;
  }

  // To close with a refused body unread would reset the connection, and could destroy our answer.
  Task<void> linger() {
    socket_.shutdown(Socket::shutdown_send);
    allow(kLingerTime);
    while (true)
      co_await socket_.async_read_some(buffer_.prepare(kBodyReadBytes), asio::use_awaitable);
  }

  // Closes the connection unless this is called again, or the watchdog is cancelled, in time.
  void allow(Clock::duration time) {
    watchdog_.expires_after(time);
    watchdog_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) self->socket_.close(error);
    });
  }

  HttpServer& server_;
  Socket socket_;
  asio::steady_timer watchdog_;
  boost::beast::flat_buffer buffer_;
  bool is_unix_;
  std::optional<uid_t> peer_user_;
};

void HttpServer::serve(Descriptor listener, bool is_unix) {
  start_detached(io_, accept_all(std::move(listener), is_unix));
}

Task<void> HttpServer::accept_all(Descriptor listener, bool is_unix) {
  // The protocol only labels sockets that are already open.
  asio::basic_socket_acceptor<Protocol, asio::io_context::executor_type> acceptor(
      io_, Protocol(AF_UNSPEC, 0), listener.release());
  while (true) {
    error_code error;
    Socket socket =
        co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (!error) {
      start_detached(io_,
                     Session::run(std::make_shared<Session>(*this, std::move(socket), is_unix)));
      continue;
    }
    // Most likely there are no descriptors left, and it takes time for some to be freed.
    spdlog::warn("cannot accept a connection: {}", error.message());
    co_await sleep_for(250ms);
  }
}

}  // namespace permuted
