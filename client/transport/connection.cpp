#include "client/transport/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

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

// A stream for Beast on a bare socket. Asio's own would bring a reactor into the user's process,
// and that does not survive fork.
class TimedStream {
 public:
  TimedStream(int socket, Clock::time_point deadline, const std::function<void()>& while_waiting)
      : socket_(socket), deadline_(deadline), while_waiting_(while_waiting) {}

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    const std::size_t count = transfer(buffers, POLLIN, recvmsg, error);
    if (count == 0 && !error) error = boost::asio::error::eof;
    return count;
  }
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, error_code& error) {
    return transfer(buffers, POLLOUT, sendmsg, error);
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
  Clock::time_point deadline_;
  const std::function<void()>& while_waiting_;
};

}  // namespace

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

  TimedStream stream(socket_.get(), Clock::now() + patience, while_waiting_);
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
