#include "client/transport/channel.hpp"

#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <thread>

#include "client/transport/private_daemon.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "proto/wire/fault.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;

constexpr int kAttempts = 3;
// A daemon that is draining holds its socket for up to 25 s.
constexpr auto kDrainPatience = 30s;
// A first status waits for the driver to start.
constexpr auto kStatusPatience = 60s;

// A daemon answers probes whatever else it is doing. One that misses a few in a row hangs.
constexpr auto kProbeInterval = 1s;
constexpr auto kProbePatience = 4s;
constexpr int kMostMissedProbes = 2;

// The default is long enough for a service manager to start a new daemon.
std::chrono::milliseconds connect_patience() {
  constexpr const char* kName = "PERMUTED_CONNECT_TIMEOUT";
  const std::string text = environment(kName);
  return text.empty() ? 2s : parse_seconds(kName, text);
}

// For a step on the way to a private daemon.
template <class Step>
auto marking_failure(Step step) {
  try {
    return step();
  } catch (const Error& error) {
    throw NoPrivateDaemon(error);
  }
}

// Null for clear text.
TlsContext tls_for(const Address& address) {
  if (address.uses_tls()) {
    return client_context({.certificate = environment("PERMUTED_CLIENT_CERTIFICATE"),
                           .key = environment("PERMUTED_CLIENT_KEY"),
                           .authority = environment("PERMUTED_SERVER_CA")});
  }
  constexpr const char* kName = "PERMUTED_ALLOW_CLEARTEXT";
  const std::string allowed = environment(kName);
  if (address.is_exposed() && (allowed.empty() || !parse_boolean(kName, allowed))) {
    reject(
        "server: {} would carry the token, and code for your GPU, in clear text; use https://, or "
        "set {}=1 on a network that you trust",
        to_string(address), kName);
  }
  return nullptr;
}

bool is_answer(const HttpResponse& response) {
  return response.status == 200 && response.content_type == "application/proto";
}

template <class Response>
Response parse_reply(std::string_view method, const std::string& body) {
  Response response;
  if (!response.ParseFromString(body))
    fail(Code::kInternal, "the reply to {} is malformed", method);
  return response;
}

[[noreturn]] void throw_refusal(const HttpResponse& response) {
  internal::Fault fault;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (google::protobuf::util::JsonStringToMessage(response.body, &fault, options).ok() &&
      code_from_name(fault.code())) {
    throw from_wire(fault);
  }
  fail(Code::kUnavailable, "the server is not a permuted daemon: it answered {} {}",
       response.status, in_quotes(response.body));
}

}  // namespace

Channel::Channel(const ClientOptions& options) : options_(options) {
  if (options_.token.empty()) options_.token = environment("PERMUTED_TOKEN");
  options_.nvrtc = nvrtc_setting(options.nvrtc);
  const std::string server = server_setting(options);
  if (server == kLocalServer)
    fail(Code::kFailedPrecondition,
         "this needs a daemon, but --server or PERMUTED_SERVER is 'local'");
  if (server.empty()) return;
  named_ = parse_address("server", server);
  tls_ = tls_for(*named_);
}

Address Channel::address() const {
  if (named_ || private_address_) return named_ ? *named_ : *private_address_;
  return marking_failure([&] { return private_address(options_.nvrtc); });
}

Channel Channel::for_background() const {
  Channel copy = *this;
  copy.options_.while_waiting = nullptr;
  copy.connect_patience_ = connect_patience();
  if (named_) return copy;
  copy.private_address_ = address();
  copy.program_ = find_daemon_program();
  return copy;
}

bool Channel::is_listening() const {
  std::string ignored;
  return static_cast<bool>(connect_to(address(), ignored));
}

std::vector<Channel> Channel::running_daemons() const {
  std::vector<Channel> running;
  for (Address& each : addresses_like(address())) {
    Channel channel = *this;
    channel.private_address_ = std::move(each);
    if (channel.is_listening()) running.push_back(std::move(channel));
  }
  return running;
}

// Starting fails while another daemon holds the lock but does not listen: it is starting or
// exiting.
Descriptor Channel::connect_or_start(const Address& address) const {
  const auto deadline = Clock::now() + kDrainPatience;
  std::string why;
  for (auto time = 2ms;; time = std::min(2 * time, 100ms)) {
    if (Descriptor socket = connect_to(address, why)) return socket;
    const std::optional<std::string> refusal = marking_failure([&] {
      return start_private_daemon(program_ ? *program_ : find_daemon_program(), address,
                                  options_.nvrtc);
    });
    const bool lost_race = refusal && refusal->find(kAlreadyServed) != std::string::npos;
    if ((refusal && !lost_race) || Clock::now() > deadline) {
      throw NoPrivateDaemon(
          Error(Code::kUnavailable, fmt::format("cannot start a daemon at {}: {}",
                                                to_string(address), refusal.value_or(why))));
    }
    pause(lost_race ? time : 0ms);
  }
}

Descriptor Channel::connect_or_wait(const Address& address) const {
  const auto deadline =
      Clock::now() + (connect_patience_ ? *connect_patience_ : connect_patience());
  std::string why;
  for (auto time = 2ms;; time = std::min(2 * time, 100ms)) {
    if (Descriptor socket = connect_to(address, why)) return socket;
    if (Clock::now() > deadline)
      fail(Code::kUnavailable, "no daemon answers at {}: {}", to_string(address), why);
    pause(time);
  }
}

void Channel::pause(std::chrono::milliseconds time) const {
  if (options_.while_waiting) options_.while_waiting();
  std::this_thread::sleep_for(time);
}

Connection Channel::connect() const {
  const Address where = address();
  return connection_over(named_ ? connect_or_wait(where) : connect_or_start(where), where);
}

Connection Channel::connection_over(Descriptor socket, const Address& where) const {
  // The daemon's cubins will run on our GPU. The user chose to trust a named daemon, but a private
  // daemon must belong to the user.
  if (!named_ && peer_user(socket.get()) != geteuid()) {
    fail(Code::kPermissionDenied, "the daemon at {} belongs to another user", to_string(where));
  }
  return {std::move(socket), where, tls_, watch_for_hang(where)};
}

// Only silence counts. A daemon that refuses the connection is stopping, which the call will see.
bool Channel::misses_probe(const Address& where) const {
  const auto deadline = Clock::now() + kProbePatience;
  std::string ignored;
  try {
    if (Descriptor socket = connect_to(where, ignored)) {
      Connection(std::move(socket), where, tls_, options_.while_waiting)
          .exchange({.method = "GET", .target = "/healthz"}, kProbePatience);
      return false;
    }
  } catch (const Error& error) {
    if (error.code() != Code::kDeadlineExceeded && error.code() != Code::kUnavailable) throw;
  }
  return Clock::now() >= deadline;
}

// A call may rightly take minutes, so its own silence says nothing.
std::function<void()> Channel::watch_for_hang(const Address& where) const {
  return [channel = *this, where, missed = 0, due = std::optional<Clock::time_point>()]() mutable {
    if (channel.options_.while_waiting) channel.options_.while_waiting();
    if (!due) due = Clock::now() + kProbeInterval;
    if (Clock::now() < *due) return;
    due.reset();
    missed = channel.misses_probe(where) ? missed + 1 : 0;
    if (missed < kMostMissedProbes) return;
    const Error error(Code::kDeadlineExceeded,
                      fmt::format("the daemon at {} hangs: it answers no probe. Kill its process",
                                  to_string(where)));
    if (channel.is_private()) throw NoPrivateDaemon(error);
    throw Error(error);
  };
}

HttpRequest Channel::request_for(std::string_view method, std::string_view body) const {
  HttpRequest request{
      .target = std::string(kServicePath).append(method),
      .headers = {{"Content-Type", "application/proto"}, {"Connect-Protocol-Version", "1"}},
      .body = body};
  if (named_ && !named_->is_unix() && !options_.token.empty())
    request.headers.emplace_back("Authorization", "Bearer " + options_.token);
  return request;
}

// Attempts are few, since the call itself may be what kills a worker. An attempt that a stopping
// daemon turned away is not counted.
std::string Channel::post(const HttpRequest& request, bool may_repeat) const {
  const auto drain_deadline = Clock::now() + kDrainPatience;
  for (int attempts = 0;; pause(20ms)) {
    Connection connection = connect();
    try {
      HttpResponse response = connection.exchange(request);
      if (is_answer(response)) return std::move(response.body);
      if (!may_repeat || !response.has_retry_after || Clock::now() > drain_deadline)
        throw_refusal(response);
    } catch (const Error& error) {
      if (!may_repeat || error.code() != Code::kUnavailable || ++attempts == kAttempts) throw;
    }
  }
}

template <class Response>
Response Channel::call(std::string_view method, const google::protobuf::Message& request,
                       bool may_repeat) const {
  const std::string body = request.SerializeAsString();
  return parse_reply<Response>(method, post(request_for(method, body), may_repeat));
}

std::optional<std::string> Channel::post_if_running(std::string_view method) const {
  const Address where = address();
  std::string ignored;
  Descriptor socket = named_ ? connect_or_wait(where) : connect_to(where, ignored);
  if (!socket) return std::nullopt;
  HttpResponse response =
      connection_over(std::move(socket), where).exchange(request_for(method, ""), kStatusPatience);
  if (is_answer(response)) return std::move(response.body);
  if (!response.has_retry_after) throw_refusal(response);
  wait_until_gone();
  return std::nullopt;
}

v1::GetKernelResponse Channel::get_kernel(const v1::GetKernelRequest& request) const {
  return call<v1::GetKernelResponse>("GetKernel", request);
}

v1::LookupKernelResponse Channel::lookup_kernel(const v1::LookupKernelRequest& request) const {
  return call<v1::LookupKernelResponse>("LookupKernel", request);
}

v1::ExecuteResponse Channel::execute(const v1::ExecuteRequest& request) const {
  return call<v1::ExecuteResponse>("Execute", request, !request.has_ipc());
}

v1::ExplainResponse Channel::explain(const v1::ExplainRequest& request) const {
  return call<v1::ExplainResponse>("Explain", request);
}

v1::TuneResponse Channel::tune(const v1::TuneRequest& request) const {
  return call<v1::TuneResponse>("Tune", request);
}

v1::CompileResponse Channel::compile(const v1::CompileRequest& request) const {
  return call<v1::CompileResponse>("Compile", request);
}

v1::GetStatusResponse Channel::get_status() const {
  return call<v1::GetStatusResponse>("GetStatus", v1::GetStatusRequest());
}

std::optional<v1::GetStatusResponse> Channel::status_if_running() const {
  const std::optional<std::string> body = post_if_running("GetStatus");
  if (!body) return std::nullopt;
  return parse_reply<v1::GetStatusResponse>("GetStatus", *body);
}

void Channel::stop() const {
  if (post_if_running("Stop")) wait_until_gone();
}

// A daemon that still listens after the deadline must be a new daemon.
void Channel::wait_until_gone() const {
  const auto deadline = Clock::now() + kDrainPatience;
  while (is_listening() && Clock::now() < deadline) pause(5ms);
}

}  // namespace permuted
