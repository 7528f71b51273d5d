// One request on an HTTP/2 stream, in Connect or in gRPC.
#include <grpc/health.pb.h>

#include "core/base/error.hpp"
#include "server/http/grpc.hpp"
#include "server/http/grpc_reflection.hpp"
#include "server/http/gzip.hpp"
#include "server/http/http2.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;
using Health = grpc::health::v1::HealthCheckResponse;

constexpr std::size_t kBodyStepBytes = 64 * kKiB;
// Of a message to the health or reflection service.
constexpr Int kSmallMessageBytes = 4 * kKiB;
constexpr auto kHealthInterval = 250ms;
constexpr auto kTimeForRefusedBody = 500ms;

RequestHead head_of(const Http2Stream& stream) {
  const auto text = [&](std::string_view name) { return stream.header(name).value_or(""); };
  RequestHead head = stream.link().blank_head();
  head.method = text(":method");
  head.path = text(":path").substr(0, text(":path").find('?'));
  head.content_type = text("content-type");
  head.is_grpc = grpc_encoding_of(head.content_type).has_value();
  head.content_encoding = text(head.is_grpc ? "grpc-encoding" : "content-encoding");
  head.authorization = text("authorization");
  head.timeout = text(head.is_grpc ? "grpc-timeout" : "connect-timeout-ms");
  head.has_origin = stream.header("origin").has_value();
  head.is_surplus = stream.is_surplus();
  return head;
}

class Http2Call {
 public:
  explicit Http2Call(Http2Stream& stream)
      : stream_(stream),
        front_(stream.link().front),
        head_(head_of(stream)),
        request_(front_.begin(head_.path, stream.header("x-request-id").value_or(""))) {}

  Task<void> serve() {
    const Router::Verdict verdict = front_.router.admit(head_);
    std::optional<Counted> counted;
    Reply reply{.is_page = true};
    try {
      if (const auto* call = std::get_if<Router::Call>(&verdict)) {
        counted.emplace(front_.calls);
        reply = co_await answer(*call);
      } else if (const auto* given = std::get_if<Reply>(&verdict)) {
        reply = *given;
      } else if (std::holds_alternative<Router::Reflection>(verdict)) {
        co_await serve_reflection();
      } else if (head_.is_grpc) {
        reply.body = co_await serve_health();
      } else {
        reply = co_await front_.router.answer_probe();
      }
    } catch (const Error& error) {
      reply = error_reply(error);
    }
    front_.record(request_, stream_.link().peer, reply);
    const Disposal disposal(reply.body_tail, std::ssize(reply.body_tail) > kMiB);
    Task<void> sending = head_.is_grpc ? end_in_grpc(reply) : end_in_connect(reply);
    co_await std::move(sending);
  }

 private:
  struct Deadline {
    explicit Deadline(std::chrono::milliseconds allowed)
        : time(allowed), at(Front::Clock::now() + allowed) {}

    std::chrono::milliseconds time;
    Front::Clock::time_point at;
  };

  Task<Reply> answer(Router::Call call) {
    std::string body;
    Task<void> reading = head_.is_grpc ? read_only_message(call, body) : read_body(call, body);
    try {
      co_await std::move(reading);
    } catch (const std::exception&) {
      const Disposal disposal(body, std::ssize(body) > kMiB);
      throw;
    }
    stream_.report_leaving(call.caller.has_left);
    Task<Reply> answering = front_.router.answer(call, std::move(body));
    Reply reply = co_await std::move(answering);
    // Past its timeout, a call is answered while its work still runs.
    if (call.caller.has_left) *call.caller.has_left = true;
    call.caller.buffers->cover(reply.body_bytes());
    front_.last_call = Front::Clock::now();
    co_return reply;
  }

  Task<void> read(std::string& body, std::size_t size, Deadline deadline) {
    const bool is_in_time = co_await stream_.read(body, size, deadline.at);
    if (!is_in_time) throw lateness_of("body", deadline.time, "--body-timeout");
  }

  // nghttp2 has checked that it is a number, and holds the body to it.
  [[nodiscard]] std::optional<std::size_t> content_length() const {
    const std::optional<std::string_view> text = stream_.header("content-length");
    if (!text) return std::nullopt;
    return std::stoull(std::string(*text));
  }

  Task<void> read_body(const Router::Call& call, std::string& body) {
    const std::optional<std::size_t> length = content_length();
    const std::size_t stated = length.value_or(0);
    call.make_room_for(stated);
    const Deadline deadline(front_.transfer_time(length ? stated : call.max_body_bytes));
    stream_.expect_large_body();
    for (std::size_t size = 0; body.size() == size;) {
      // Growing by halves would copy it on this thread. Room that is not used costs no memory.
      if (size == kMiB)
        body.reserve(length ? stated : std::min(call.max_body_bytes, front_.limits.buffered_bytes));
      size += kBodyStepBytes;
      co_await read(body, size, deadline);
      call.make_room_for(body.size());
    }
  }

  // Nothing if the request has ended.
  Task<std::optional<MessagePrefix>> read_prefix() {
    std::string bytes;
    co_await read(bytes, MessagePrefix::kBytes, Deadline(front_.limits.body_time));
    if (bytes.empty()) co_return std::nullopt;
    const MessagePrefix prefix = MessagePrefix::read(bytes);
    if (prefix.is_compressed && head_.content_encoding != "gzip")
      reject("body: it is compressed, but grpc-encoding is not gzip");
    co_return prefix;
  }

  Task<void> read_message(std::size_t length, std::string& message) {
    if (length > kBodyStepBytes) stream_.expect_large_body();
    message.reserve(length);
    co_await read(message, length, Deadline(front_.transfer_time(length)));
    if (message.size() < length) reject("body: its message is cut short");
  }

  Task<void> read_only_message(Router::Call& call, std::string& message) {
    const std::optional<MessagePrefix> prefix = co_await read_prefix();
    if (!prefix) fail(Code::kUnimplemented, "body: it has no message, and must have one");
    call.is_gzip = prefix->is_compressed;
    call.make_room_for(prefix->length);
    co_await read_message(prefix->length, message);
    const std::optional<MessagePrefix> next = co_await read_prefix();
    if (next) fail(Code::kUnimplemented, "body: it has several messages, and must have one");
  }

  // Returns false if the request has ended.
  Task<bool> read_small(google::protobuf::Message& message) {
    const std::optional<MessagePrefix> prefix = co_await read_prefix();
    if (!prefix) co_return false;
    const auto check_size = [](Int bytes) {
      if (bytes > kSmallMessageBytes)
        fail(Code::kResourceExhausted, "body: it is over {} bytes", kSmallMessageBytes);
    };
    check_size(prefix->length);
    std::string bytes;
    co_await read_message(prefix->length, bytes);
    if (prefix->is_compressed) {
      check_size(inflated_size(bytes));
      bytes = inflate_gzip(bytes);
    }
    decode(bytes, encoding(), message);
    co_return true;
  }

  Task<void> serve_reflection() {
    is_streaming_ = true;
    grpc::reflection::v1::ServerReflectionRequest question;
    while (true) {
      const bool has_question = co_await read_small(question);
      if (!has_question) co_return;
      co_await write_message(encode(reflect(question), encoding()));
    }
  }

  // Returns the answer to a Check. A Watch needs no token, so it lasts no longer than an idle
  // connection would. Clients then start another.
  Task<std::string> serve_health() {
    is_streaming_ = head_.path == kHealthWatch;
    grpc::health::v1::HealthCheckRequest question;
    co_await read_small(question);
    const std::string& name = question.service();
    const bool is_known = name.empty() || name == "permuted.v1.KernelService";
    if (!is_known && !is_streaming_)
      fail(Code::kNotFound, "service: {} is not here", in_quotes(name));
    for (Health health;;) {
      const Reply readiness = co_await front_.router.answer_probe();
      const Health::ServingStatus before = health.status();
      health.set_status(!is_known                 ? Health::SERVICE_UNKNOWN
                        : readiness.status == 200 ? Health::SERVING
                                                  : Health::NOT_SERVING);
      if (!is_streaming_) co_return encode(health, encoding());
      if (health.status() != before) co_await write_message(encode(health, encoding()));
      const bool is_old = Front::Clock::now() - request_.start >= front_.limits.keep_alive;
      if (front_.router.is_draining() || head_.is_surplus || is_old) co_return "";
      co_await stream_.pause(kHealthInterval);
    }
  }

  [[nodiscard]] Encoding encoding() const { return grpc_encoding_of(head_.content_type).value(); }

  [[nodiscard]] std::vector<Header> grpc_head() const {
    return {{":status", "200"},
            {"content-type", head_.content_type},
            {"grpc-accept-encoding", "gzip"},
            {"x-request-id", request_.id}};
  }

  void write_grpc_head_once() {
    if (!std::exchange(has_written_head_, true)) stream_.write_head(grpc_head());
  }

  Task<void> write_message(std::string message) {
    message.insert(0, MessagePrefix{.length = static_cast<std::uint32_t>(message.size())}.bytes());
    write_grpc_head_once();
    std::vector<std::string_view> pieces{message};
    co_await stream_.write(std::move(pieces));
  }

  Task<void> end_in_grpc(const Reply& reply) {
    const std::string status =
        std::to_string(reply.error ? static_cast<int>(reply.error->code()) : 0);
    const std::string message = reply.error ? grpc_message_of(reply.error->what()) : "";
    std::vector<Header> trailers{{"grpc-status", status}};
    if (reply.error) trailers.push_back({"grpc-message", message});
    // A client may try a call again only if no head came before the status.
    if (reply.error && !has_written_head_) {
      std::vector<Header> all = grpc_head();
      all.insert(all.end(), trailers.begin(), trailers.end());
      co_return co_await stream_.end_with_head(all);
    }
    const std::string prefix =
        MessagePrefix{.length = static_cast<std::uint32_t>(reply.body_bytes())}.bytes();
    std::vector<std::string_view> pieces;
    if (!is_streaming_) pieces = {prefix, reply.body, reply.body_tail};
    write_grpc_head_once();
    co_await stream_.end(std::move(pieces), trailers);
  }

  // A reply resets a request that is still arriving, and some versions of curl then drop the reply.
  Task<void> skip_short_body() {
    const std::optional<std::size_t> length = content_length();
    if (!length || head_.is_surplus || *length >= kBodyStepBytes) co_return;
    std::string ignored;
    co_await stream_.read(ignored, kBodyStepBytes, Front::Clock::now() + kTimeForRefusedBody);
  }

  Task<void> end_in_connect(const Reply& reply) {
    if (reply.status != 200) co_await skip_short_body();
    const std::string status = std::to_string(reply.status);
    const std::string length = std::to_string(reply.body_bytes());
    const std::array<Header, 5> head{{{":status", status},
                                      {"content-type", reply.content_type},
                                      {"content-length", length},
                                      {"x-request-id", request_.id},
                                      reply.extra_header}};
    if (head_.method == "HEAD") co_return co_await stream_.end_with_head(head);
    stream_.write_head(head);
    std::vector<std::string_view> pieces{reply.body, reply.body_tail};
    co_await stream_.end(std::move(pieces), std::span<const Header>());
  }

  Http2Stream& stream_;
  Front& front_;
  RequestHead head_;
  Front::Request request_;
  bool is_streaming_ = false;
  bool has_written_head_ = false;
};

}  // namespace

Task<void> serve_stream(std::shared_ptr<Http2Stream> stream) {
  try {
    Http2Call call(*stream);
    co_await call.serve();
  } catch (const std::exception&) {
    stream->reset();
  }
}

}  // namespace permuted
