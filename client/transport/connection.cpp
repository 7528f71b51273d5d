#include "client/transport/connection.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <boost/beast/core/buffers_prefix.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"

namespace permuted {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

// Protobuf can parse no more.
constexpr Int kMaxResponseBytes = 2 * kGiB;

constexpr Int kPauseMs = 100;

// Does what OpenSSL's own BIO for a socket does, but never blocks, and never raises SIGPIPE in the
// user's process. Its data is the descriptor.
const BIO_METHOD* quiet_socket() {
  static const BIO_METHOD* const method = [] {
    static constexpr auto socket_of = [](BIO* bio) {
      return static_cast<int>(reinterpret_cast<std::intptr_t>(BIO_get_data(bio)));
    };
    static constexpr auto outcome = [](BIO* bio, ssize_t count, int direction) {
      BIO_clear_retry_flags(bio);
      if (count < 0 && errno == EAGAIN) BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
      return static_cast<int>(count);
    };
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "quiet socket");
    BIO_meth_set_read(made, [](BIO* bio, char* bytes, int size) {
      return outcome(bio, recv(socket_of(bio), bytes, size, MSG_DONTWAIT), BIO_FLAGS_READ);
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      return outcome(bio, send(socket_of(bio), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL),
                     BIO_FLAGS_WRITE);
    });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

// A stream for Beast on a bare socket. Asio's own would bring a reactor into the user's process,
// and that does not survive fork.
class TimedStream {
 public:
  // `session` is null for clear text.
  TimedStream(int socket, SSL* session, Clock::time_point deadline,
              const std::function<void()>& while_waiting)
      : socket_(socket), session_(session), deadline_(deadline), while_waiting_(while_waiting) {}

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    const std::size_t count =
        session_ == nullptr ? transfer(buffers, POLLIN, recvmsg, error)
                            : through_tls(boost::beast::buffers_front(buffers), SSL_read_ex, error);
    if (count == 0 && !error) error = boost::asio::error::eof;
    return count;
  }
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, error_code& error) {
    if (session_ == nullptr) return transfer(buffers, POLLOUT, sendmsg, error);
    // Beast gives each header line by itself.
    std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;  // NOLINT(*-member-init)
    const std::size_t count = boost::asio::buffer_copy(boost::asio::buffer(record), buffers);
    return through_tls(boost::asio::buffer(record, count), SSL_write_ex, error);
  }

  // Beast asks that the throwing forms exist, but does not call them.
  template <class Buffers>
  std::size_t read_some(const Buffers&);
  template <class Buffers>
  std::size_t write_some(const Buffers&);

 private:
  template <class Buffers, class Call>
  std::size_t transfer(const Buffers& buffers, short events, Call call, error_code& error) {
    boost::container::small_vector<iovec, 16> pieces;
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto at = boost::asio::buffer_sequence_begin(buffers); at != end; ++at) {
      const boost::asio::const_buffer piece = *at;
      pieces.push_back({const_cast<void*>(piece.data()), piece.size()});
    }
    msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    error = {};
    while (!error) {
      const ssize_t count = call(socket_, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count >= 0) return count;
      error = errno == EAGAIN || errno == EINTR
                  ? wait_for(events)
                  : error_code(errno, boost::system::system_category());
    }
    return 0;
  }

  // The first call does the handshake.
  template <class Call>
  std::size_t through_tls(boost::asio::mutable_buffer bytes, Call call, error_code& error) {
    for (error = {}; !error;) {
      std::size_t count = 0;
      ERR_clear_error();
      const int outcome =
          SSL_get_error(session_, call(session_, bytes.data(), bytes.size(), &count));
      if (outcome == SSL_ERROR_NONE) return count;
      if (outcome == SSL_ERROR_SSL) {
        fail(Code::kUnauthenticated, "TLS with the daemon failed: {}",
             tls_fault(*session_, ERR_get_error()));
      }
      error = outcome == SSL_ERROR_WANT_READ    ? wait_for(POLLIN)
              : outcome == SSL_ERROR_WANT_WRITE ? wait_for(POLLOUT)
                                                : boost::asio::error::connection_reset;
    }
    return 0;
  }

  [[nodiscard]] error_code wait_for(short events) const {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
    if (left <= 0) return boost::asio::error::timed_out;
    pollfd request{.fd = socket_, .events = events, .revents = 0};
    const int pause = static_cast<int>(while_waiting_ ? std::min<Int>(left, kPauseMs) : left);
    if (poll(&request, 1, pause) <= 0 && while_waiting_) while_waiting_();
    return {};
  }

  int socket_;
  SSL* session_;
  Clock::time_point deadline_;
  const std::function<void()>& while_waiting_;
};

}  // namespace

Connection::Connection(Descriptor socket, const Address& address, const TlsContext& tls,
                       std::function<void()> while_waiting)
    : socket_(std::move(socket)),
      host_(address.is_unix() ? "localhost" : address.authority()),
      while_waiting_(std::move(while_waiting)) {
  if (!tls) return;
  session_.reset(SSL_new(tls.get()), SSL_free);
  BIO* bio = session_ ? BIO_new(quiet_socket()) : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a BIO holds only a pointer
  BIO_set_data(bio, reinterpret_cast<void*>(std::intptr_t{socket_.get()}));
  BIO_set_init(bio, 1);
  SSL_set_bio(session_.get(), bio, bio);
  SSL_set_connect_state(session_.get());
  expect_server(*session_, address.host);
}

Connection::~Connection() {
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
}

HttpResponse Connection::exchange(const HttpRequest& request, std::chrono::milliseconds patience) {
  http::request<http::span_body<const char>> message;
  message.method_string({request.method.data(), request.method.size()});
  message.target(request.target);
  message.set(http::field::host, host_);
  for (const auto& [name, value] : request.headers) message.set(name, value);
  message.body() = {request.body.data(), request.body.size()};
  message.prepare_payload();

  TimedStream stream(socket_.get(), session_.get(), Clock::now() + patience, while_waiting_);
  error_code error;
  // If this fails, the daemon may have refused the request early. Its answer says why.
  http::write(stream, message, error);

  boost::beast::flat_buffer buffer;
  buffer.reserve(64 * kKiB);
  http::response_parser<http::string_body> parser;
  parser.body_limit(kMaxResponseBytes);
  http::read(stream, buffer, parser, error);
  if (error == boost::asio::error::timed_out) {
    fail(Code::kDeadlineExceeded, "the daemon did not answer within {} ms", patience.count());
  }
  if (error) fail(Code::kUnavailable, "the connection to the daemon broke: {}", error.message());
  http::response<http::string_body>& response = parser.get();
  return {response.result_int(), std::string(response[http::field::content_type]),
          std::move(response.body()), std::string(response["X-Request-Id"]),
          response.count(http::field::retry_after) > 0};
}

}  // namespace permuted
