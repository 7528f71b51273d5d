// Connect's rules, and who may call what.
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "core/base/error.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::Daemon;
using testing::AllOf;
using testing::HasSubstr;
using Headers = std::vector<std::pair<std::string, std::string>>;

const Headers kJson{{"Content-Type", "application/json"}};
const std::string kMatrixRequest =
    R"({"problem": {"dtype": "fp16", "shape": [4096, 4096]}, "arch": "sm_90"})";
const std::string kIpc = R"({"problem": {"dtype": "fp16", "shape": [0]}, "ipc": {}})";

HttpResponse post(Connection connection, const std::string& method, const std::string& body,
                  const Headers& headers = kJson) {
  return connection.exchange(
      {.target = std::string(kServicePath) + method, .headers = headers, .body = body});
}

auto is_error(unsigned status, const std::string& code, const std::string& words = "") {
  return AllOf(testing::Field(&HttpResponse::status, status),
               testing::Field(&HttpResponse::content_type, "application/json"),
               testing::Field(&HttpResponse::body,
                              AllOf(HasSubstr(R"("code":")" + code), HasSubstr(words))));
}

TEST(Http, ServesJsonAndKeepsConnectionsAlive) {
  const Daemon daemon;
  Connection connection = daemon.channel().connect();
  for (const char* cache : {"miss", "memory"}) {
    const HttpResponse response =
        connection.exchange({.target = std::string(kServicePath) + "GetKernel",
                             .headers = {{"Content-Type", "application/json; charset=utf-8"}},
                             .body = kMatrixRequest});
    EXPECT_THAT(response.body, HasSubstr(fmt::format(R"("cache":"{}")", cache)));
  }
  EXPECT_EQ(connection.exchange({.method = "GET", .target = "/readyz"}).status, 200);
}

TEST(Http, BadRequestsGetClearErrorsAndTheDaemonStaysUp) {
  const Daemon daemon;
  const auto call = [&](const std::string& method, const std::string& body,
                        const Headers& headers = kJson) {
    return post(daemon.channel().connect(), method, body, headers);
  };
  const Headers binary{{"Content-Type", "application/proto"}};
  EXPECT_THAT(call("GetKernel", "{"), is_error(400, "invalid_argument", "body"));
  EXPECT_THAT(call("GetKernel", "\xff\xfe"), is_error(400, "invalid_argument", "body"));
  EXPECT_THAT(call("GetKernel", R"({"problem": {"cast": "fp8"}})"),
              is_error(400, "invalid_argument", "cast"));
  EXPECT_THAT(call("GetKernel", R"({"problem": {"dtype": "i8", "shape": [2, 2], "axes": [1, 1]}})"),
              is_error(400, "invalid_argument", "repeated"));
  EXPECT_THAT(call("GetKernel", "\x0a\x7f", binary),
              is_error(400, "invalid_argument", "not a binary"));
  EXPECT_THAT(call("GetKernel", "\x0a\x03\xf8\x7f\x01", binary),
              is_error(400, "invalid_argument", "field number 2047 of permuted.v1.Problem"));
  EXPECT_THAT(call("GetKernel", kMatrixRequest, {{"Content-Type", "text/plain"}}),
              is_error(415, "invalid_argument", "Content-Type"));
  EXPECT_THAT(call("Transmogrify", "{}"), is_error(501, "unimplemented", "Transmogrify"));
  EXPECT_THAT(daemon.channel().connect().exchange({.method = "GET", .target = "/"}),
              is_error(404, "not_found"));
  EXPECT_EQ(call("GetStatus", "{}" + std::string(4 * kMiB - 2, ' ')).status, 200);
  EXPECT_THAT(call("GetStatus", "{}" + std::string(4 * kMiB - 1, ' ')),
              is_error(429, "resource_exhausted", "4194304"));

  std::string why;
  const Descriptor socket = connect_to({.path = daemon.socket_path()}, why);
  ASSERT_TRUE(write_all(socket.get(), "this is not HTTP\r\n\r\n"));
  std::string status_line(12, ' ');
  ASSERT_TRUE(read_exactly(socket.get(), status_line));
  EXPECT_EQ(status_line, "HTTP/1.1 400");
  EXPECT_EQ(call("GetKernel", kMatrixRequest).status, 200);
}

TEST(Http, ATimeoutAnswersButTheCompileGoesOn) {
  const Daemon daemon;
  ASSERT_NE(daemon.worker("compile"), 0);
  const pid_t worker = daemon.worker("compile");
  kill(worker, SIGSTOP);
  Headers hurried = kJson;
  hurried.emplace_back("Connect-Timeout-Ms", "20");
  EXPECT_THAT(post(daemon.channel().connect(), "GetKernel", kMatrixRequest, hurried),
              is_error(504, "deadline_exceeded"));
  kill(worker, SIGCONT);
  EXPECT_TRUE(test::eventually([&] { return daemon.compiles() == 1; }));
}

TEST(Access, TcpNeedsTheTokenAndIsNeverTheOwner) {
  const Daemon daemon;
  const auto call = [&](const std::string& method, const std::string& body,
                        const std::string& token) {
    Headers headers = kJson;
    if (!token.empty()) headers.emplace_back("Authorization", "Bearer " + token);
    return post(Channel(daemon.tcp_options()).connect(), method, body, headers);
  };
  for (const char* method : {"GetKernel", "LookupKernel", "Execute", "Explain", "Tune",
                             "PlanTensorMap", "Compile", "GetStatus", "Stop"}) {
    for (const char* token : {"", "wrong", "test-toke"})
      EXPECT_THAT(call(method, "{}", token), is_error(401, "unauthenticated")) << method;
  }
  EXPECT_EQ(call("Explain", kMatrixRequest, Daemon::kToken).status, 200);
  EXPECT_THAT(call("Execute", kIpc, Daemon::kToken), is_error(403, "permission_denied", "owner"));
  EXPECT_THAT(call("Compile", "{}", Daemon::kToken), is_error(403, "permission_denied", "owner"));
  EXPECT_THAT(call("Stop", "{}", Daemon::kToken), is_error(403, "permission_denied", "owner"));
  EXPECT_EQ(Channel(daemon.tcp_options())
                .connect()
                .exchange({.method = "GET", .target = "/healthz"})
                .status,
            200);
}

TEST(Access, WebPagesAreRefused) {
  const Daemon daemon;
  const Headers headers{kJson[0],
                        {"Origin", "http://page.example"},
                        {"Authorization", std::string("Bearer ") + Daemon::kToken}};
  for (const ClientOptions& options : {daemon.unix_options(), daemon.tcp_options()}) {
    EXPECT_THAT(post(Channel(options).connect(), "GetStatus", "{}", headers),
                is_error(403, "permission_denied", "Origin"));
  }
}

TEST(Access, TcpWithNoTokenDoesNotStart) {
  const test::Finished serve = test::run(
      {test::permuted_program(), "serve", "--listen", "127.0.0.1:0"}, {{"PERMUTED_TOKEN", ""}});
  EXPECT_EQ(serve.exit_code, 2);
  EXPECT_THAT(serve.errors, HasSubstr("PERMUTED_TOKEN"));
}

// The kernel records who connected, so this process need be that user only for a moment.
Connection connect_as_stranger(const Daemon& daemon) {
  chmod(daemon.directory().c_str(), 0755);
  std::string why;
  EXPECT_EQ(seteuid(65534), 0);
  Descriptor socket = connect_to({.path = daemon.socket_path()}, why);
  EXPECT_EQ(seteuid(0), 0);
  if (!socket) fail(Code::kPermissionDenied, "{}", why);
  return {std::move(socket), Address{.path = "socket"}, nullptr, {}};
}

TEST(Access, AnotherUserIsKeptOutEvenPastTheFileMode) {
  if (geteuid() != 0) GTEST_SKIP() << "acting as another user needs root";
  const Daemon daemon;
  EXPECT_THAT([&] { connect_as_stranger(daemon); }, test::fails_with(Code::kPermissionDenied));
  chmod(daemon.socket_path().c_str(), 0666);
  EXPECT_THAT(post(connect_as_stranger(daemon), "GetStatus", "{}"),
              is_error(403, "permission_denied", "another user"));
}

TEST(Access, AGroupGetsAllButTheOwnersMethods) {
  if (geteuid() != 0) GTEST_SKIP() << "acting as another user needs root";
  const Daemon daemon(test::kNoGpu, {"--share-with-group"});
  EXPECT_EQ(post(connect_as_stranger(daemon), "GetKernel", kMatrixRequest).status, 200);
  EXPECT_THAT(post(connect_as_stranger(daemon), "Execute", kIpc),
              is_error(403, "permission_denied"));
  EXPECT_THAT(post(connect_as_stranger(daemon), "Compile", "{}"),
              is_error(403, "permission_denied"));
  EXPECT_THAT(post(connect_as_stranger(daemon), "Stop", "{}"), is_error(403, "permission_denied"));
}

TEST(Lifetime, ASignalLetsWhatIsInFlightFinish) {
  Daemon daemon;
  const pid_t worker = daemon.worker("compile");
  kill(worker, SIGSTOP);
  const std::uint64_t before = daemon.requests();
  HttpResponse response;
  std::jthread caller(
      [&] { response = post(daemon.channel().connect(), "GetKernel", kMatrixRequest); });
  std::uint64_t polls = 0;
  ASSERT_TRUE(test::eventually([&] { return daemon.requests() > before + ++polls; }));
  kill(daemon.process().pid(), SIGTERM);
  EXPECT_TRUE(test::eventually([&] {
    return daemon.channel().connect().exchange({.method = "GET", .target = "/readyz"}).status ==
           503;
  }));
  kill(worker, SIGCONT);
  caller.join();
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(daemon.process().wait().exit_code, 0);
  EXPECT_FALSE(std::filesystem::exists(daemon.socket_path()));
}

TEST(Lifetime, AnIdleDaemonExits) {
  Daemon daemon(test::kNoGpu, {"--idle-exit", "1"});
  EXPECT_THAT(daemon.process().wait().errors, HasSubstr("idle"));
}

TEST(Lifetime, ASecondDaemonLeavesTheSocketAlone) {
  const Daemon daemon;
  const test::Finished second =
      test::run({test::permuted_program(), "serve", "--listen", "unix:" + daemon.socket_path()});
  EXPECT_THAT(second.errors, HasSubstr("already served"));
  EXPECT_TRUE(daemon.channel().is_listening());
}

}  // namespace
}  // namespace permuted
