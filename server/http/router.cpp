#include "server/http/router.hpp"

#include <openssl/crypto.h>
#include <unistd.h>

#include <boost/algorithm/string/predicate.hpp>
#include <charconv>

#include "client/transport/channel.hpp"
#include "core/base/error.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "server/http/grpc.hpp"
#include "server/http/gzip.hpp"

namespace permuted {

// What a request may hold beyond the limit on a body.
enum class Payload { kNone, kTensors, kSources };

struct Router::Method {
  std::string_view name;
  Task<Reply> (*run)(Service&, Call, std::string body);
  Payload payload;
};

namespace {

// Larger messages are encoded and decoded off the I/O thread.
constexpr std::size_t kQuickBytes = 64 * kKiB;
// A larger body is charged for the copies that decoding makes of it. Smaller ones need not be,
// since only a few are decoded at once.
constexpr Int kCopiedBodyBytes = kMiB;
// As measured at their peak. JSON is turned into the binary form before it is parsed, and a source
// is copied on its way to a worker.
constexpr Int kBinaryCopies = 2;
constexpr Int kJsonCopies = 5;
constexpr Int kSourceCopies = 5;
constexpr std::string_view kPlainText = "text/plain";

template <class Response>
Reply reply_with(Response& response, Encoding encoding) {
  Reply reply{.content_type = content_type_of(encoding)};
  if constexpr (std::is_same_v<Response, v1::ExecuteResponse>) {
    if (response.destination().size() > kQuickBytes) {
      SplitBody parts = encode_split(response, encoding);
      reply.body = std::move(parts.head);
      reply.body_tail = std::move(parts.tail);
    }
  }
  if (reply.body.empty()) reply.body = encode(response, encoding);
  if constexpr (requires { response.cache().empty(); }) reply.cache = response.cache();
  if constexpr (requires { response.key(); }) reply.key = response.key();
  if constexpr (requires { response.kernel(); }) reply.key = response.kernel().key();
  return reply;
}

void read_request(const Router::Call& call, std::string body, google::protobuf::Message& request) {
  if (call.is_gzip) body = inflate_gzip(body);
  if (call.method->payload == Payload::kTensors && std::ssize(body) > call.max_structure_bytes &&
      std::cmp_greater(structure_bytes(body, call.encoding), call.max_structure_bytes)) {
    fail(Code::kResourceExhausted, "body: beside its data, it is over {} bytes (--max-body)",
         call.max_structure_bytes);
  }
  decode(body, call.encoding, request);
}

Task<void> read_large_request(Service& service, const Router::Call& call, std::string& body,
                              google::protobuf::Message& request) {
  const std::size_t plain_bytes = call.is_gzip ? inflated_size(body) : body.size();
  call.make_room_for(plain_bytes);
  const auto read = [&] {
    read_request(call, std::move(body), request);
    return static_cast<Int>(request.SpaceUsedLong());
  };
  const Int decoded_bytes = co_await offload(service.bulk_threads(), read);
  // Small values take far more room once they are decoded, and checking them makes copies.
  const Int growth = std::max<Int>(decoded_bytes - static_cast<Int>(plain_bytes), 0);
  const Int held_bytes = decoded_bytes + 2 * growth;
  call.caller.buffers->raise_to(held_bytes);
  if (call.method->payload == Payload::kTensors) call.caller.buffers->lower_to(held_bytes);
}

template <class Request, class Response>
Task<Reply> run_method(Task<Response> (Service::*method)(Request&, const Caller&), Service& service,
                       Router::Call call, std::string body) {
  Request request;
  const bool is_large =
      std::max<Int>(call.is_gzip ? inflated_size(body) : 0, std::ssize(body)) > Int{kQuickBytes};
  const Disposal disposal(request, is_large);
  if (is_large) {
    co_await read_large_request(service, call, body, request);
  } else {
    call.make_room_for(call.is_gzip ? inflated_size(body) : body.size());
    read_request(call, std::move(body), request);
  }
  Response response = co_await (service.*method)(request, call.caller);
  const auto write = [&] { return reply_with(response, call.encoding); };
  // A generated kernel is small, and a hit must not wait behind large tensors.
  const bool is_kernel = std::is_same_v<Response, v1::GetKernelResponse> ||
                         std::is_same_v<Response, v1::GetQuantizeKernelResponse>;
  if (is_kernel || response.ByteSizeLong() <= kQuickBytes) co_return write();
  co_return co_await offload(service.bulk_threads(), write);
}

template <auto kMethod>
Task<Reply> run(Service& service, Router::Call call, std::string body) {
  return run_method(kMethod, service, std::move(call), std::move(body));
}

constexpr std::array<Router::Method, 10> kMethods{{
    {"GetKernel", run<&Service::get_kernel>, Payload::kNone},
    {"GetQuantizeKernel", run<&Service::get_quantize_kernel>, Payload::kNone},
    {"LookupKernel", run<&Service::lookup_kernel>, Payload::kNone},
    {"Execute", run<&Service::execute>, Payload::kTensors},
    {"Explain", run<&Service::explain>, Payload::kNone},
    {"Tune", run<&Service::tune>, Payload::kNone},
    {"PlanTensorMap", run<&Service::plan_tensor_map>, Payload::kNone},
    {"Compile", run<&Service::compile>, Payload::kSources},
    {"GetStatus", run<&Service::get_status>, Payload::kNone},
    {"Stop", run<&Service::stop>, Payload::kNone},
}};

// Null if there is none.
const Router::Method* find_method(std::string_view path) {
  if (!path.starts_with(kServicePath)) return nullptr;
  const auto* method =
      std::ranges::find(kMethods, path.substr(kServicePath.size()), &Router::Method::name);
  return method == kMethods.end() ? nullptr : method;
}

Reply page_reply(unsigned status, std::string text, std::string_view type = kPlainText) {
  return {.status = status, .content_type = type, .body = std::move(text), .is_page = true};
}

Reply with_header(Reply reply, Header header) {
  reply.extra_header = header;
  return reply;
}

// Comparing digests takes the same time whatever the guess, and hides the token's length too.
bool is_same_secret(std::string_view a, std::string_view b) {
  return CRYPTO_memcmp(hash_fields({&a, 1}).data(), hash_fields({&b, 1}).data(), sizeof(Digest)) ==
         0;
}

Int data_limit(Payload payload, bool is_json, bool is_owner, const TrafficLimits& limits) {
  if (payload == Payload::kTensors)
    return is_json ? base64_size(limits.inline_bytes) : limits.inline_bytes;
  return payload == Payload::kSources && is_owner ? std::min(limits.inline_bytes, kMaxSourceBytes)
                                                  : 0;
}

std::optional<std::chrono::milliseconds> parse_timeout(std::string_view text) {
  if (text.empty()) return std::nullopt;
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || text.size() > 10) {
    reject("Connect-Timeout-Ms: {} is not a number of at most 10 digits", in_quotes(text));
  }
  return std::chrono::milliseconds(count);
}

}  // namespace

Reply error_reply(const Error& error, std::optional<unsigned> status) {
  return {.status = status.value_or(http_status(error.code())),
          .content_type = content_type_of(Encoding::kJson),
          .body = encode_error(error),
          .extra_header = error.code() == Code::kUnauthenticated
                              ? Header{"WWW-Authenticate", "Bearer"}
                              : Header(),
          .error = error};
}

void Router::Call::make_room_for(std::uint64_t body_bytes) const {
  if (std::cmp_greater(body_bytes, max_body_bytes)) {
    fail(Code::kResourceExhausted, "body: it is over this method's limit of {} bytes ({})",
         max_body_bytes, body_flags);
  }
  const auto bytes = static_cast<Int>(body_bytes);
  const Int copies = bytes <= kCopiedBodyBytes              ? 1
                     : method->payload == Payload::kSources ? kSourceCopies
                     : encoding == Encoding::kJson          ? kJsonCopies
                                                            : kBinaryCopies;
  caller.buffers->raise_to(copies * bytes);
}

Router::Router(Service& service, Traffic& traffic, const DaemonSettings& settings)
    : service_(service), traffic_(traffic), settings_(settings) {
  for (const Method& method : kMethods) metrics_.expect(method.name);
}

std::string_view Router::method_at(std::string_view path) {
  const Method* method = find_method(path);
  return method == nullptr ? "unknown" : method->name;
}

void Router::record(const CallRecord& call) {
  metrics_.count(call);
  log_call(call);
}

Router::Verdict Router::admit(const RequestHead& head) {
  try {
    if (head.lacks_tls)
      fail(Code::kFailedPrecondition, "this address takes only TLS, so call it with https://");
    // Browsers add this header, and no web page has business here.
    if (head.has_origin)
      fail(Code::kPermissionDenied, "Origin: requests from web pages are refused");
    if (std::optional<Verdict> verdict = page(head)) return std::move(*verdict);
    return route(head);
  } catch (const Error& error) {
    return error_reply(error);
  }
}

// These answer on a surplus connection too, or a busy daemon would be taken for a dead one.
std::optional<Router::Verdict> Router::page(const RequestHead& head) {
  if (head.is_grpc && (head.path == kHealthCheck || head.path == kHealthWatch)) return Probe();
  if (head.is_grpc || head.method != "GET") return std::nullopt;
  if (head.path == "/healthz") return page_reply(200, "ok\n");
  if (head.path == "/readyz") return Probe();
  if (head.path != "/metrics") return std::nullopt;
  std::ignore = authenticate(head);
  return page_reply(200, metrics_.render(service_.figures(), traffic_),
                    "text/plain; version=0.0.4; charset=utf-8");
}

Router::Verdict Router::route(const RequestHead& head) const {
  const TrafficLimits& limits = settings_.traffic;
  const bool is_owner = authenticate(head);
  if (head.is_surplus) {
    fail(Code::kResourceExhausted, "the limit of {} connections is reached (--max-connections)",
         limits.connections);
  }
  if (head.is_grpc && is_reflection(head.path)) return Reflection();
  if (!head.path.starts_with(kServicePath)) {
    fail(head.is_grpc ? Code::kUnimplemented : Code::kNotFound, "path: {} is not under {}",
         in_quotes(head.path), kServicePath);
  }
  const Method* method = find_method(head.path);
  if (method == nullptr) {
    fail(Code::kUnimplemented, "path: this daemon has no method {}",
         in_quotes(head.path.substr(kServicePath.size())));
  }
  if (head.method != "POST") {
    const Error error(Code::kUnimplemented, "method: " + in_quotes(head.method) + " must be POST");
    return with_header(error_reply(error, 405), {"Allow", "POST"});
  }
  const std::optional<Encoding> encoding =
      head.is_grpc ? grpc_encoding_of(head.content_type) : encoding_of(head.content_type);
  if (!encoding) {
    return error_reply({Code::kInvalidArgument,
                        fmt::format("Content-Type: {} is not application/proto or application/json",
                                    in_quotes(head.content_type))},
                       415);
  }
  const bool is_gzip = head.content_encoding == "gzip";
  if (!is_gzip && !head.content_encoding.empty() && head.content_encoding != "identity") {
    fail(Code::kUnimplemented, "{}: {} is not supported; use gzip or identity",
         head.is_grpc ? "grpc-encoding" : "Content-Encoding", in_quotes(head.content_encoding));
  }
  if (is_draining_) {
    return with_header(error_reply({Code::kUnavailable, "the daemon is stopping"}),
                       {"Retry-After", "1"});
  }
  const bool is_json = *encoding == Encoding::kJson;
  const Int data_bytes = data_limit(method->payload, is_json, is_owner, limits);
  return Call{
      method,
      *encoding,
      is_gzip,
      {is_owner, is_json, std::make_shared<Reservation>(traffic_, limits.buffered_bytes),
       method->payload == Payload::kTensors ? std::make_shared<std::atomic<bool>>() : nullptr},
      head.is_grpc ? parse_grpc_timeout(head.timeout) : parse_timeout(head.timeout),
      head.is_grpc ? "grpc-timeout" : "Connect-Timeout-Ms",
      limits.body_bytes,
      limits.body_bytes + data_bytes,
      data_bytes > 0 ? "--max-body and --max-inline" : "--max-body"};
}

// Throws unless the caller may be here. Returns whether it is the owner.
bool Router::authenticate(const RequestHead& head) const {
  if (head.is_unix) {
    const bool is_owner = head.peer_user == geteuid();
    // With a group, the socket's file mode has already decided who may connect.
    if (!is_owner && !settings_.shares_with_group)
      fail(Code::kPermissionDenied, "this daemon belongs to another user");
    return is_owner;
  }
  constexpr std::string_view kScheme = "Bearer ";
  if (!boost::istarts_with(head.authorization, kScheme) ||
      !is_same_secret(head.authorization.substr(kScheme.size()), settings_.token)) {
    fail(Code::kUnauthenticated,
         "Authorization: TCP needs 'Bearer' and the daemon's token; clients take it from "
         "PERMUTED_TOKEN");
  }
  return false;
}

Task<Reply> Router::answer(Call call, std::string body) {
  return call.timeout ? invoke_with_timeout(std::move(call), std::move(body))
                      : invoke(std::move(call), std::move(body));
}

Task<Reply> Router::answer_probe() {
  if (is_draining_) co_return page_reply(503, "draining\n");
  const bool is_ready = co_await service_.can_serve_kernels();
  if (!is_ready) co_return page_reply(503, "no NVRTC; see 'permuted status'\n");
  co_return page_reply(200, "ready\n");
}

Task<Reply> Router::invoke(Call call, std::string body) {
  const Counted counted(traffic_.calls);
  service_.count_request();
  try {
    const Method& method = *call.method;
    co_return co_await method.run(service_, std::move(call), std::move(body));
  } catch (const std::exception& exception) {
    co_return error_reply(as_error(exception));
  }
}

Task<Reply> Router::invoke_with_timeout(Call call, std::string body) {
  const std::chrono::milliseconds timeout = *call.timeout;
  const std::string_view header = call.timeout_header;
  // Work that goes on unheard holds no connection, so that limit alone would not bound it.
  if (traffic_.calls >= settings_.traffic.connections) {
    co_return error_reply(
        {Code::kResourceExhausted,
         fmt::format("the limit of {} calls at once is reached (--max-connections)",
                     settings_.traffic.connections)});
  }
  std::optional<Reply> reply = co_await within(timeout, invoke(std::move(call), std::move(body)));
  if (reply) co_return std::move(*reply);
  co_return error_reply(
      {Code::kDeadlineExceeded, fmt::format("{}: the {} ms have passed", header, timeout.count())});
}

}  // namespace permuted
