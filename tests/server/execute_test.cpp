// Execute and Tune: on the CPU for results, and on the mock driver for checks and faults.
#include "tests/support/execute.hpp"

#include <csignal>
#include <cstring>
#include <future>

#include "proto/wire/problem.hpp"
#include "server/gpu/testbed.hpp"
#include "server/gpu/timing_job.hpp"
#include "tests/support/cases/problems.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::Daemon;
using test::fails_with;
using test::is_refused;

test::Environment mock_gpu(const std::string& fault_file = "") {
  return {{"LD_LIBRARY_PATH", test::program_directory() + "/mock"},
          {"MOCK_CUDA_FAULT", fault_file}};
}

v1::ExecuteRequest inline_request(const Permutation& permutation, std::size_t bytes,
                                  std::uint64_t offset = 0) {
  v1::ExecuteRequest request;
  *request.mutable_problem() = to_wire(permutation);
  request.mutable_inline_data()->set_source(std::string(bytes, 'x'));
  request.mutable_inline_data()->set_source_offset(offset);
  return request;
}

TEST(Execute, MatchesThePlainLoopOnTheCpu) {
  const Daemon daemon;
  test::Random random(21);
  for (int round = 0; round < 100; ++round) {
    const Permutation permutation =
        test::random_permutation(random, round == 0 ? 8 * kMiB : 50'000);
    const Channel channel(round % 2 == 0 ? daemon.unix_options() : daemon.tcp_options());
    ASSERT_EQ(test::fault_of_inline_execute(channel, permutation, "cpu"), "")
        << test::describe(permutation);
  }
}

TEST(Execute, WithNoGpuAutoSaysCpuAndCudaSaysWhy) {
  const Daemon daemon;
  v1::ExecuteRequest request = inline_request({.dtype = "int8", .shape = {2, 2}}, 4);
  EXPECT_EQ(daemon.channel().execute(request).device(), "cpu");
  request.set_device("cuda:0");
  EXPECT_THAT([&] { return daemon.channel().execute(request); },
              fails_with(Code::kFailedPrecondition, "cuda:0", "driver"));
  request.set_device("gpu");
  EXPECT_THAT([&] { return daemon.channel().execute(request); }, is_refused("device", "'gpu'"));
}

TEST(Execute, ChecksEachViewAgainstItsBuffer) {
  const Daemon daemon;
  const auto executing = [&](const Permutation& permutation, std::size_t bytes,
                             std::uint64_t offset) {
    return [&daemon, request = inline_request(permutation, bytes, offset)] {
      return daemon.channel().execute(request);
    };
  };
  const Permutation flipped{.dtype = "int32", .shape = {4}, .source_strides = {-1}};
  EXPECT_NO_THROW(executing(flipped, 16, 12)());
  EXPECT_THAT(executing(flipped, 15, 12), is_refused("inline_data.source", "15 bytes"));
  EXPECT_THAT(executing(flipped, 16, 8), is_refused("inline_data.source", "-12"));
  EXPECT_THAT(executing(flipped, 16, ~std::uint64_t{3}), is_refused("inline_data.source"));
  EXPECT_THAT(executing(flipped, 32, 13), is_refused("source_offset: 13", "multiple of 4"));
  EXPECT_EQ(executing({.dtype = "int32", .shape = {0, 4}}, 0, 0)().destination(), "");
  EXPECT_THAT(executing({.dtype = "int8", .shape = {kGiB + 1}, .source_strides = {0}}, 1, 0),
              fails_with(Code::kResourceExhausted, "inline limit"));
}

std::string mock_handle(std::size_t bytes, char name) {
  std::string handle(64, name);
  std::memcpy(handle.data(), &bytes, sizeof bytes);
  return handle;
}

TEST(Execute, ChecksIpcViewsAgainstTheRealAllocations) {
  const Daemon daemon(mock_gpu());
  v1::ExecuteRequest request;
  *request.mutable_problem() = to_wire(Permutation{.dtype = "float32", .shape = {16, 16}});
  const auto executing = [&](const std::string& source, const std::string& destination,
                             std::uint64_t offset) {
    request.mutable_ipc()->mutable_source()->set_handle(source);
    request.mutable_ipc()->mutable_destination()->set_handle(destination);
    request.mutable_ipc()->mutable_destination()->set_offset(offset);
    return [&] { return daemon.channel().execute(request); };
  };
  const std::string both = mock_handle(2048, 'a');
  EXPECT_EQ(executing(both, both, 1024)().device(), "cuda:0");
  const pid_t worker = daemon.worker("cuda:0");
  EXPECT_THAT(executing(both, both, 1020), is_refused("overlaps the source"));
  EXPECT_THAT(executing(both, both, 1028), is_refused("ipc.destination", "2048 bytes"));
  EXPECT_THAT(executing(mock_handle(1023, 'b'), both, 0), is_refused("ipc.source", "1023 bytes"));
  EXPECT_THAT(executing(mock_handle(0, 'c'), both, 0),
              is_refused("ipc.source.handle", "live allocation"));
  EXPECT_THAT(executing("short", both, 0), is_refused("ipc.source.handle", "5 bytes"));
  EXPECT_EQ(daemon.worker("cuda:0"), worker) << "bad input must not cost the worker its context";
}

TEST(Execute, AStickyErrorOrAKillCostsOnlyTheWorker) {
  const test::TemporaryDirectory directory;
  const Daemon daemon(mock_gpu(directory / "fault"));
  const auto execute = [&] {
    v1::ExecuteRequest request = inline_request({.dtype = "int8", .shape = {2, 2}}, 4);
    request.set_device("cuda:0");
    return daemon.channel().execute(request);
  };
  EXPECT_EQ(daemon.worker("cuda:0"), 0) << "the worker starts on first use";
  test::write_file(directory / "fault", "");
  EXPECT_THAT(execute, fails_with(Code::kInternal, "CUDA_ERROR_MOCK"));
  std::filesystem::remove(directory / "fault");
  EXPECT_EQ(execute().device(), "cuda:0");
  const pid_t worker = daemon.worker("cuda:0");
  ASSERT_NE(worker, 0);
  kill(worker, SIGKILL);
  EXPECT_EQ(execute().device(), "cuda:0");
}

// Its reply is dropped: the worker, or the whole daemon, dies after the launch.
TEST(Execute, ByIpcIsNeverTriedAgain) {
  for (const bool kills_front : {false, true}) {
    const test::TemporaryDirectory steps;
    test::Environment environment = mock_gpu();
    environment["MOCK_CUDA_STEPS"] = steps.path();
    Daemon daemon(environment);
    test::write_file(steps / "trace", "");
    test::write_file(steps / "synchronize", "");
    v1::ExecuteRequest request;
    *request.mutable_problem() = to_wire(Permutation{.dtype = "float32", .shape = {16, 16}});
    request.mutable_ipc()->mutable_source()->set_handle(mock_handle(1024, 'a'));
    request.mutable_ipc()->mutable_destination()->set_handle(mock_handle(1024, 'b'));
    auto call = std::async(std::launch::async, [&request, channel = daemon.channel()] {
      return channel.execute(request);
    });
    const std::string once = "load\nlaunch\nsynchronize\n";
    ASSERT_TRUE(test::eventually([&] { return test::read_file(steps / "trace") == once; }));
    const pid_t worker = daemon.worker("cuda:0");
    kill(worker, SIGSTOP);
    std::filesystem::remove(steps / "synchronize");
    kills_front ? daemon.restart() : void(kill(worker, SIGKILL));
    EXPECT_THAT([&] { call.get(); }, fails_with(Code::kUnavailable));
    EXPECT_EQ(test::read_file(steps / "trace"), once);
  }
}

v1::TuneResponse tune(const Daemon& daemon, const Permutation& permutation) {
  v1::TuneRequest request;
  *request.mutable_problem() = to_wire(permutation);
  request.set_strategy("generic");
  return daemon.channel().tune(request);
}

// The mock's kernels write nothing.
TEST(Tune, AWrongKernelNeverWins) {
  const Daemon daemon(mock_gpu());
  EXPECT_THAT([&] { tune(daemon, {.dtype = "int32", .shape = {64, 64}}); },
              fails_with(Code::kInternal, "no candidate was right", "wrong byte at offset 0"));
  EXPECT_FALSE(std::filesystem::exists(daemon.directory() + "/cache/tuning"));
}

TEST(Tune, SaysWhyWhenItCannot) {
  const Permutation unshrinkable{.dtype = "int64",
                                 .shape = {255, 255, 255},
                                 .axes = {2, 1, 0},
                                 .source_strides = {1 << 20, 255, 1}};
  EXPECT_THAT([&] { tune(Daemon(mock_gpu()), unshrinkable); },
              fails_with(Code::kResourceExhausted, "100 MiB are free"));
  EXPECT_THAT([&] { tune(Daemon(), unshrinkable); },
              fails_with(Code::kFailedPrecondition, "there is no 'cuda:0'"));
}

TEST(Tune, ShrinksAProblemWithinItsClass) {
  for (const Permutation& huge :
       {Permutation{.dtype = "float16", .shape = {16001, 16384}},
        Permutation{.dtype = "float16", .shape = {16, 4096, 32, 128}, .axes = {0, 2, 1, 3}}}) {
    const Problem shrunk = *Work(shrink_within_class(huge, 200 * kMiB)).problem();
    EXPECT_LE(Testbed::bytes_needed(shrunk), 200 * kMiB);
    EXPECT_EQ(classify(canonicalize(shrunk)), classify(canonicalize(lower(huge))));
  }
}

}  // namespace
}  // namespace permuted
