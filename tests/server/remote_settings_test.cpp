#include "server/remote_cache/remote_settings.hpp"

#include <gmock/gmock.h>

#include <permuted/error.hpp>

namespace permuted {
namespace {

TEST(RemoteServer, IsReadAsOtherClientsReadIt) {
  const auto parts = [](std::string_view url) {
    const RemoteServer server = parse_remote_server("url", url);
    return server.user + " " + server.password + " " + to_string(server);
  };
  EXPECT_EQ(parts("redis://cache"), "  redis://cache:6379");
  EXPECT_EQ(parts("valkey://:p@ss/w:rd@cache:1/"), " p@ss/w:rd redis://cache:1");
  EXPECT_EQ(parts("redis://me:a%25%40b@[::1]/3"), "me a%@b redis://[::1]:6379/3");
  EXPECT_EQ(parts("redis://word@[::1]:7"), " word redis://[::1]:7");
  EXPECT_EQ(parts("redis://unix:7"), "  redis://unix:7");
}

TEST(RemoteServer, ErrorsNeverShowThePassword) {
  for (const char* url :
       {"hunter2@cache", "https://:hunter2@cache", "redis://:hunter2@", "redis://:hunter2",
        "redis://:hunter2@cache:99999", "redis://:hunter2%@cache", "redis://:hunter2@cache/one"}) {
    EXPECT_THAT([&] { parse_remote_server("url", url); },
                testing::ThrowsMessage<Error>(testing::AllOf(
                    testing::StartsWith("url: "), testing::Not(testing::HasSubstr("hunter2")))))
        << url;
  }
}

}  // namespace

}  // namespace permuted
