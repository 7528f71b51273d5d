#pragma once

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "client/transport/tls.hpp"
#include "server/base/async.hpp"

namespace permuted {

using Socket =
    asio::basic_stream_socket<asio::generic::stream_protocol, asio::io_context::executor_type>;

// A Unix or TCP socket, with or without TLS. It takes one read and one write at a time.
class ByteStream {
 public:
  using executor_type = Socket::executor_type;

  explicit ByteStream(Socket socket) : socket_(std::move(socket)) {}
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  // These start TLS. They throw kUnauthenticated if either side refuses.
  Task<void> accept_tls(TlsContext context);
  Task<void> connect_tls(TlsContext context, std::string host);

  // NOLINTBEGIN(misc-no-recursion): the handlers run later
  template <class Buffers, class Token>
  auto async_read_some(const Buffers& buffers, Token&& token) {
    if (tls_) return tls_->async_read_some(buffers, std::forward<Token>(token));
    return socket_.async_read_some(buffers, std::forward<Token>(token));
  }
  template <class Buffers, class Token>
  auto async_write_some(const Buffers& buffers, Token&& token) {
    if (tls_) return tls_->async_write_some(buffers, std::forward<Token>(token));
    return socket_.async_write_some(buffers, std::forward<Token>(token));
  }
  // NOLINTEND(misc-no-recursion)

  executor_type get_executor() { return socket_.get_executor(); }
  Socket& socket() { return socket_; }
  [[nodiscard]] bool has_tls() const { return tls_ != nullptr; }

  // Reads and writes that are under way then fail.
  void close();

 private:
  void wrap(const TlsContext& context);
  Task<void> shake_hands(asio::ssl::stream_base::handshake_type role);

  Socket socket_;
  std::unique_ptr<asio::ssl::stream<Socket&>> tls_;
};

}  // namespace permuted
