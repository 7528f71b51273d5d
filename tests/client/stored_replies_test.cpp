// A daemon of one release may serve a library of a later one. See tests/data/README.md.
#include <gmock/gmock.h>

#include "client/wire.hpp"
#include "tests/support/system.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

TEST(StoredReplies, TheirRecipesStillBindToTheSameLaunch) {
  int count = 0;
  for (const auto& file :
       fs::recursive_directory_iterator(PERMUTED_SOURCE_DIR "/tests/data/releases")) {
    const fs::path& path = file.path();
    if (path.filename() != "reply.pb" ||
        !path.parent_path().filename().string().starts_with("GetKernel"))
      continue;
    v1::GetKernelRequest request;
    v1::GetKernelResponse reply;
    ASSERT_TRUE(request.ParseFromString(test::read_file(path.parent_path() / "request.pb")));
    ASSERT_TRUE(reply.ParseFromString(test::read_file(path)));
    const Binding binding = bind_problem(from_wire(reply.kernel().recipe()),
                                         canonicalize(lower(from_wire(request.problem()))));
    EXPECT_EQ(to_wire(binding).DebugString(), reply.launch().DebugString()) << path;
    ++count;
  }
  EXPECT_GE(count, 6);
}

}  // namespace
}  // namespace permuted
