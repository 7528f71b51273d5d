#include "server/rpc/router.hpp"

#include <openssl/crypto.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <boost/algorithm/string/predicate.hpp>
#include <charconv>

#include "client/channel.hpp"
#include "core/error.hpp"
#include "server/execute/host_data.hpp"

namespace permuted {

struct Router::Method {
  std::string_view name;
  Task<std::string> (*run)(Service&, Call, std::string body);
  bool carries_data;
};

namespace {

constexpr Int kMaxBodyBytes = 4 * kMiB;
// Larger messages are encoded and decoded off the I/O thread.
constexpr std::size_t kQuickBytes = 64 * kKiB;
constexpr std::string_view kPlainText = "text/plain";

template <class Request, class Response>
Task<std::string> run_method(Task<Response> (Service::*method)(Request&, Caller), Service& service,
                             Router::Call call, std::string body) {
  Request request;
  const bool is_large = body.size() > kQuickBytes;
  const std::function<void()> read = [&] {
    decode(std::exchange(body, {}), call.encoding, request);
  };
  if (is_large) {
    co_await run_on(service.bulk_threads(), read);
  } else {
    read();
  }
  const Response response = co_await (service.*method)(request, call.caller);
  const auto write = [&] { return encode(response, call.encoding); };
  if (!call.method->carries_data || response.ByteSizeLong() <= kQuickBytes) co_return write();
  co_return co_await offload(service.bulk_threads(), write);
}

template <auto kMethod>
Task<std::string> run(Service& service, Router::Call call, std::string body) {
  return run_method(kMethod, service, call, std::move(body));
}

constexpr std::array<Router::Method, 9> kMethods{{
    {"GetKernel", run<&Service::get_kernel>, false},
    {"LookupKernel", run<&Service::lookup_kernel>, false},
    {"Execute", run<&Service::execute>, true},
    {"Explain", run<&Service::explain>, false},
    {"Tune", run<&Service::tune>, false},
    {"PlanTensorMap", run<&Service::plan_tensor_map>, false},
    {"Compile", run<&Service::compile>, false},
    {"GetStatus", run<&Service::get_status>, false},
    {"Stop", run<&Service::stop>, false},
}};

// For the refusals that have an HTTP status of their own.
Reply refusal(unsigned status, Code code, const std::string& message) {
  Reply reply = error_reply(Error(code, message));
  reply.status = status;
  return reply;
}

// Comparing digests takes the same time whatever the guess, and hides the token's length too.
bool is_same_secret(std::string_view a, std::string_view b) {
  return CRYPTO_memcmp(hash_fields({&a, 1}).data(), hash_fields({&b, 1}).data(), sizeof(Digest)) ==
         0;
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

Reply error_reply(const Error& error) {
  return {http_status(error.code()), content_type_of(Encoding::kJson), encode_error(error)};
}

Router::Router(asio::io_context& io, Service& service, const DaemonSettings& settings)
    : io_(io), service_(service), settings_(settings) {}

std::variant<Router::Call, Reply> Router::admit(const RequestHead& head) const {
  try {
    return route(head);
  } catch (const Error& error) {
    return error_reply(error);
  }
}

std::variant<Router::Call, Reply> Router::route(const RequestHead& head) const {
  // Browsers add this header, and no web page has business here.
  if (head.has_origin) fail(Code::kPermissionDenied, "Origin: requests from web pages are refused");
  if (head.method == "GET" && head.path == "/healthz") return Reply{200, kPlainText, "ok\n"};
  if (head.method == "GET" && head.path == "/readyz") {
    return is_draining_ ? Reply{503, kPlainText, "draining\n"} : Reply{200, kPlainText, "ready\n"};
  }
  const Caller caller = authenticate(head);
  if (!head.path.starts_with(kServicePath))
    fail(Code::kNotFound, "path: {} is not under {}", in_quotes(head.path), kServicePath);
  const std::string_view name = head.path.substr(kServicePath.size());
  const auto* method = std::ranges::find(kMethods, name, &Method::name);
  if (method == kMethods.end())
    fail(Code::kUnimplemented, "path: this daemon has no method {}", in_quotes(name));
  if (head.method != "POST")
    return refusal(405, Code::kUnimplemented,
                   fmt::format("method: {} must be POST", in_quotes(head.method)));
  const std::optional<Encoding> encoding = encoding_of(head.content_type);
  if (!encoding) {
    return refusal(415, Code::kInvalidArgument,
                   fmt::format("Content-Type: {} is not application/proto or application/json",
                               in_quotes(head.content_type)));
  }
  if (!head.content_encoding.empty() && head.content_encoding != "identity") {
    fail(Code::kUnimplemented, "Content-Encoding: {} is not supported; use identity",
         in_quotes(head.content_encoding));
  }
  if (is_draining_) fail(Code::kUnavailable, "the daemon is stopping");
  return Call{method, *encoding, caller, parse_timeout(head.timeout_ms),
              kMaxBodyBytes + (method->carries_data ? kMaxInlineBytes : 0)};
}

Caller Router::authenticate(const RequestHead& head) const {
  if (head.is_unix) {
    const bool is_owner = head.peer_user == geteuid();
    // With a group, the socket's file mode has already decided who may connect.
    if (!is_owner && !settings_.shares_with_group)
      fail(Code::kPermissionDenied, "this daemon belongs to another user");
    return {is_owner};
  }
  constexpr std::string_view kScheme = "Bearer ";
  if (!boost::istarts_with(head.authorization, kScheme) ||
      !is_same_secret(head.authorization.substr(kScheme.size()), settings_.token)) {
    fail(Code::kUnauthenticated,
         "Authorization: TCP needs 'Bearer' and the daemon's token; clients take it from "
         "PERMUTED_TOKEN");
  }
  return {false};
}

Task<Reply> Router::invoke(Call call, std::string body) {
  const Counted counted(running_);
  service_.count_request();
  Reply reply{200, content_type_of(call.encoding), ""};
  try {
    reply.body = co_await call.method->run(service_, call, std::move(body));
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    if (error.code() == Code::kInternal) spdlog::error("{}: {}", call.method->name, error.what());
    reply = error_reply(error);
  }
  co_return reply;
}

Task<Reply> Router::answer(Call call, std::string body) {
  if (!call.timeout) co_return co_await invoke(call, std::move(body));
  struct Race {
    asio::steady_timer timer;
    std::optional<Reply> reply;
  };
  const auto race =
      std::make_shared<Race>(Race{asio::steady_timer(io_, *call.timeout), std::nullopt});
  asio::co_spawn(io_, invoke(call, std::move(body)),
                 [race](const std::exception_ptr&, Reply reply) {
                   race->reply = std::move(reply);
                   race->timer.cancel();
                 });
  boost::system::error_code cancelled;
  if (!race->reply)
    co_await race->timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  if (race->reply) co_return std::move(*race->reply);
  co_return error_reply(
      Error(Code::kDeadlineExceeded,
            fmt::format("Connect-Timeout-Ms: the {} ms have passed", call.timeout->count())));
}

}  // namespace permuted
