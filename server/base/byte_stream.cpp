#include "server/base/byte_stream.hpp"

#include "core/base/error.hpp"

namespace permuted {

ByteStream::~ByteStream() = default;

Task<void> ByteStream::accept_tls(TlsContext context) {
  wrap(context);
  co_await shake_hands(asio::ssl::stream_base::server);
}

Task<void> ByteStream::connect_tls(TlsContext context, std::string host) {
  wrap(context);
  expect_server(*tls_->native_handle(), host);
  co_await shake_hands(asio::ssl::stream_base::client);
}

void ByteStream::close() {
  boost::system::error_code ignored;
  socket_.close(ignored);
}

void ByteStream::wrap(const TlsContext& context) {
  // Asio's wrapper takes over one reference, and the session gets its own.
  SSL_CTX_up_ref(context.get());
  asio::ssl::context wrapper(context.get());
  tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, wrapper);
}

Task<void> ByteStream::shake_hands(asio::ssl::stream_base::handshake_type role) {
  boost::system::error_code error;
  co_await tls_->async_handshake(role, asio::redirect_error(asio::use_awaitable, error));
  if (error.category() == asio::error::get_ssl_category())
    fail(Code::kUnauthenticated, "TLS: {}", tls_fault(*tls_->native_handle(), error.value()));
  if (error) throw boost::system::system_error(error);
}

}  // namespace permuted
