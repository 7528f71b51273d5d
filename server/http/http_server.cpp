#include "server/http/http_server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <random>

#include "server/http/watchdog.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

// Any connections beyond these wait in the kernel.
constexpr int kMaxSurplus = 64;
constexpr std::size_t kFirstReadBytes = 2 * kKiB;
constexpr std::string_view kHttp2Start = "PRI ";
constexpr char kTlsHandshake = 22;

// Enough of them to tell the protocol.
Task<std::string> first_bytes_of(ByteStream& stream) {
  std::string bytes(kFirstReadBytes, '\0');
  std::size_t count = 0;
  while (count < kHttp2Start.size() && kHttp2Start.starts_with({bytes.data(), count}))
    count += co_await stream.async_read_some(asio::buffer(bytes) + count, asio::use_awaitable);
  bytes.resize(count);
  co_return bytes;
}

Task<bool> starts_handshake(Socket& socket) {
  char first = 0;
  co_await socket.async_receive(asio::buffer(&first, 1), Socket::message_peek, asio::use_awaitable);
  co_return first == kTlsHandshake;
}

// So that the peer gets to read the alert that says why.
Task<void> read_to_end(Socket& socket) {
  socket.shutdown(Socket::shutdown_send);
  std::string bytes(kFirstReadBytes, '\0');
  while (true) co_await socket.async_read_some(asio::buffer(bytes), asio::use_awaitable);
}

// `tls` is null for clear text.
Task<std::string> open(Link& link, TlsContext tls) {
  Watchdog watchdog(link.front.io, [&link] { link.stream.close(); });
  watchdog.allow(link.head_time());
  if (tls) link.lacks_tls = !co_await starts_handshake(link.stream.socket());
  bool is_refused = false;
  try {
    if (tls && !link.lacks_tls) co_await link.stream.accept_tls(std::move(tls));
  } catch (const Error& refusal) {
    link.front.record(link.front.begin("", ""), link.peer, error_reply(refusal));
    is_refused = true;
  }
  if (is_refused) co_await read_to_end(link.stream.socket());
  co_return co_await first_bytes_of(link.stream);
}

Task<void> serve_link(std::shared_ptr<Link> link, TlsContext tls) {
  try {
    std::string first = co_await open(*link, std::move(tls));
    const auto serve = first.starts_with(kHttp2Start) ? serve_http2 : serve_http1;
    Task<void> serving = serve(std::move(link), std::move(first));
    co_await std::move(serving);
  } catch (const std::exception&) {
    // This is how most connections end: the peer has closed it, or was too slow.
  }
}

}  // namespace

HttpServer::HttpServer(asio::io_context& io, Router& router, Traffic& traffic,
                       const TrafficLimits& limits, TlsContext tls)
    : front_{io, router, traffic, limits, std::uint64_t{std::random_device()()} << 32},
      tls_(std::move(tls)) {}

bool HttpServer::is_delivering() const {
  return std::ranges::any_of(
      front_.links, [](Link* link) { return link->is_lingering || link->undelivered_bytes() > 0; });
}

void HttpServer::serve(Descriptor listener, const Address& address) {
  start_detached(front_.io, accept_all(std::move(listener), address));
}

Task<void> HttpServer::accept_all(Descriptor listener, Address address) {
  using Protocol = Socket::protocol_type;
  // The protocol only labels sockets that are already open.
  asio::basic_socket_acceptor<Protocol, Socket::executor_type> acceptor(
      front_.io, Protocol(AF_UNSPEC, 0), listener.release());
  Occupancy occupancy;
  bool was_failing = false;
  while (true) {
    while (occupancy.served >= front_.limits.connections && occupancy.surplus >= kMaxSurplus)
      co_await sleep_for(2ms);
    boost::system::error_code error;
    Socket socket =
        co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (!std::exchange(was_failing, error.failed()) && error)
      spdlog::warn("cannot accept a connection: {}", error.message());
    if (error) {
      // Most likely there are no descriptors left, and it takes time for some to be freed.
      co_await sleep_for(250ms);
      continue;
    }
    auto link = std::make_shared<Link>(front_, std::move(socket), address.is_unix(), occupancy);
    start_detached(front_.io, serve_link(std::move(link), address.uses_tls() ? tls_ : nullptr));
  }
}

}  // namespace permuted
