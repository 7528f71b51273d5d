#include <thread>

#include "client/cuda/tensor_map.hpp"
#include "server/gpu/testbed.hpp"
#include "tests/gpu/fixture.hpp"
#include "tests/support/cases/tensor_maps.hpp"

namespace permuted {
namespace {

Client forcing_tma(const test::Daemon& daemon) {
  ClientOptions options = daemon.unix_options();
  options.strategy = "tma";
  return Client(options);
}

TEST_F(TmaGpu, TheCheckerAgreesWithTheDriverOnRandomDescriptors) {
  const DeviceBuffer memory(kMiB);
  const std::string arch = architecture_of(0);
  test::Random random(61 + 1000 * GTEST_FLAG_GET(random_seed));
  std::array<int, 2> verdicts{};
  for (int round = 0, wrong = 0; round < 200'000 && wrong < 20; ++round) {
    const TensorMapArguments arguments = test::random_map_arguments(random, memory.address());
    TensorMap map{};
    const bool is_accepted = encode_in_driver(arguments, arguments.address, map) == CUDA_SUCCESS;
    ++verdicts.at(is_accepted ? 1 : 0);
    if (test::driver_should_accept(arguments, arch) == is_accepted) continue;
    ++wrong;
    ADD_FAILURE() << (is_accepted ? "accepted: " : "refused: ") << test::describe(arguments);
  }
  EXPECT_THAT(verdicts, testing::Each(testing::Gt(40'000)));
}

TEST_F(TmaGpu, RandomPlansMatchThePlainLoop) {
  expect_random_plans_exact(200, test::random_tma_case);
}

TEST_F(TmaGpu, ASampleOfPlansMatchesThePlainLoop) {
  expect_random_plans_exact(30, test::random_tma_case);
}

TEST_F(TmaGpu, RaggedRowEndsLeaveTheirNeighboursAlone) {
  const Client client = forcing_tma(*daemon_);
  for (const Permutation& permutation :
       std::vector<Permutation>{{.dtype = "int8",
                                 .shape = {32, 466},
                                 .axes = {0, 1},
                                 .source_strides = {480, 1},
                                 .destination_strides = {512, 1}},
                                {.dtype = "int8",
                                 .shape = {466, 32},
                                 .axes = {1, 0},
                                 .destination_strides = {512, 1}}}) {
    EXPECT_EQ(fault_on_gpu(permutation, launcher_of(client.kernel(permutation))), "");
  }
}

TEST_F(TmaGpu, OneKernelServesNewPointersGraphsAndThreadsWithNoContext) {
  const Permutation permutation{.dtype = "float16", .shape = {3, 1000, 520}, .axes = {0, 2, 1}};
  const Launcher launch = launcher_of(forcing_tma(*daemon_).kernel(permutation));
  EXPECT_EQ(fault_on_gpu(permutation, launch), "");
  const DeviceBuffer elsewhere(8 * kMiB);
  const Owned<CUstream> stream = make_stream();
  EXPECT_EQ(fault_on_gpu(permutation,
                         [&](const Addresses& pointers, CUstream) {
                           const Owned<CUgraphExec> graph =
                               capture_graph(stream.get(), [&] { launch(pointers, stream.get()); });
                           // The graph must keep its own maps.
                           launch({as_pointer(elsewhere.address()),
                                   as_pointer(elsewhere.address() + 4 * kMiB)},
                                  stream.get());
                           check(driver().cuGraphLaunch(graph.get(), stream.get()), "replay");
                         }),
            "");
  EXPECT_EQ(fault_on_gpu(permutation,
                         [&](const Addresses& pointers, CUstream) {
                           std::thread(launch, pointers, stream.get()).join();
                         }),
            "");
}

TEST_F(TmaGpu, OffsetsPassFourGibibytes) {
  const Permutation permutation{.dtype = "uint8", .shape = {65552, 65568}};
  Testbed testbed;
  testbed.load(lower(permutation));
  EXPECT_EQ(testbed.fault_of(launcher_of(forcing_tma(*daemon_).kernel(permutation))), "");
}

}  // namespace
}  // namespace permuted
