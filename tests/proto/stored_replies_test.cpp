// A daemon of one release may serve a library of a later one. See tests/data/README.md.
#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "proto/wire/launch.hpp"
#include "proto/wire/problem.hpp"
#include "proto/wire/recipe.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

template <class Message>
Message message_of(const nlohmann::json& object) {
  Message message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(object.dump(), &message).ok());
  return message;
}

TEST(StoredReplies, TheirRecipesStillBindToTheSameLaunch) {
  int count = 0;
  for (const auto& release : fs::directory_iterator(PERMUTED_SOURCE_DIR "/tests/data/releases")) {
    std::ifstream calls(release.path() / "calls.jsonl");
    for (std::string line; std::getline(calls, line);) {
      const nlohmann::json call = nlohmann::json::parse(line);
      if (call["method"] != "GetKernel" || !call["reply"].contains("kernel")) continue;
      const auto request = message_of<v1::GetKernelRequest>(call["request"]);
      const auto reply = message_of<v1::GetKernelResponse>(call["reply"]);
      const Binding binding = bind_problem(from_wire(reply.kernel().recipe()),
                                           canonicalize(lower(from_wire(request.problem()))));
      EXPECT_EQ(to_wire(binding).DebugString(), reply.launch().DebugString()) << call["request"];
      ++count;
    }
  }
  EXPECT_GE(count, 14);
}

}  // namespace
}  // namespace permuted
