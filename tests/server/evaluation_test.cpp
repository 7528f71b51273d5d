#include "core/lower/evaluation.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/testbed.hpp"
#include "server/gpu/timing_job.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

const Evaluation kWeightedSum{
    "x + k * y",
    {{"x", "int8", {2, 2}}, {.name = "k", .integer = 10}, {"y", "int8", {2, 2}, {1, 2}}}};

TEST(EvaluationsByRpc, GetKernelNamesEachArray) {
  const test::Daemon daemon;
  v1::GetKernelRequest request;
  write_request(kWeightedSum, request);
  request.set_arch("sm_90");
  const v1::GetKernelResponse response = daemon.channel().get_kernel(request);
  std::vector<std::string> names;
  for (const v1::Launch::Argument& argument : response.launch().arguments()) {
    if (!argument.input().empty()) names.push_back(argument.input());
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre("x", "y"));
  request.mutable_problem()->set_dtype("int8");
  EXPECT_THAT([&] { return daemon.channel().get_kernel(request); }, test::is_refused("not both"));
}

TEST(EvaluationsByRpc, ExecuteFindsEachArrayByItsOffset) {
  const test::Daemon daemon;
  v1::ExecuteRequest request;
  write_request(kWeightedSum, request);
  request.mutable_inline_data()->set_source("\1\2\3\4\5\6\7\10");
  const auto execute = [&] { return daemon.channel().execute(request); };
  EXPECT_THAT(execute, test::is_refused("part_offsets: y"));
  (*request.mutable_part_offsets())["y"] = 4;
  EXPECT_THAT(execute().destination(), testing::ElementsAre(51, 72, 63, 84));
  (*request.mutable_part_offsets())["y"] = 5;
  EXPECT_THAT(execute, test::is_refused("part_offsets.y", "within the buffer"));
}

TEST(EvaluationsByRpc, TuneShrinksEveryArray) {
  const Evaluation huge{"a + b",
                        {{"a", "fp16", {16384, 16384}}, {"b", "fp16", {16384, 16384}, {1, 16384}}}};
  const Problem shrunk = lower(std::get<Evaluation>(shrink_within_class(huge, 400 * kMiB)));
  EXPECT_LE(Testbed::bytes_needed(shrunk), 400 * kMiB);
  EXPECT_EQ(classify(canonicalize(shrunk)), classify(canonicalize(lower(huge))));
}

}  // namespace
}  // namespace permuted
