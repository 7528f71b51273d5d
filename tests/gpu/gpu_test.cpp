#include <numeric>

#include "core/base/parallel.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/testbed.hpp"
#include "tests/gpu/fixture.hpp"
#include "tests/support/execute.hpp"

namespace permuted {
namespace {

TEST_F(Gpu, RandomPlansMatchThePlainLoop) {
  expect_random_plans_exact(500, test::random_planned_case);
}

TEST_F(Gpu, RandomLayoutsMatchPlainEvaluation) {
  expect_random_plans_exact(150, test::random_layout_case);
}

TEST_F(Gpu, RowsThatSpanGapsMatchThePlainLoop) {
  expect_random_plans_exact(100, test::random_gapped_case);
}

TEST_F(Gpu, BundledReadsMatchThePlainLoop) {
  expect_random_plans_exact(100, test::random_bundled_case);
}

// Few enough to run under compute-sanitizer.
TEST_F(Gpu, ASampleOfPlansMatchesThePlainLoop) {
  expect_random_plans_exact(80, test::random_planned_case);
}

TEST_F(Gpu, RandomProblemsOfEverySizeMatchThroughTheClient) {
  test::Random random(31);
  std::vector<Permutation> permutations(90);
  std::ranges::generate(permutations, [&] {
    return test::random_permutation(random, random.pick({10 * kKiB, 4 * kMiB, 60 * kMiB}));
  });
  parallel_for(std::ssize(permutations), 16, [&](Int i) { client_->prepare(permutations[i]); });
  Testbed testbed;
  for (const Permutation& permutation : permutations) {
    testbed.load(lower(permutation));
    EXPECT_EQ(testbed.fault_of(launcher(permutation)), "") << test::describe(permutation);
  }
}

TEST_F(Gpu, InputsThatBrokeOtherTools) {
  std::vector<Int> reversed(28);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  EXPECT_EQ(fault_in_testbed({.dtype = "float32", .shape = {801, 597, 252}, .axes = {0, 2, 1}}),
            "");
  EXPECT_EQ(
      fault_in_testbed({.dtype = "float16", .shape = {2, 2200, 2000, 3}, .axes = {0, 3, 1, 2}}),
      "");
  EXPECT_EQ(
      fault_in_testbed({.dtype = "complex64", .shape = std::vector<Int>(28, 2), .axes = reversed}),
      "");
}

TEST_F(Gpu, HugeTensorsAroundEachIndexLimit) {
  if (describe_device(0).memory_bytes < 40 * kGiB)
    GTEST_SKIP() << "this needs 40 GiB of GPU memory";
  Testbed testbed;
  for (const Permutation& permutation :
       std::vector<Permutation>{{.dtype = "float32", .shape = {65536, 65536}},
                                {.dtype = "uint8", .shape = {65537, 65539}},
                                {.dtype = "uint8", .shape = {65535, 65537}},
                                {.dtype = "uint8", .shape = {32767, 65537}},
                                {.dtype = "uint8", .shape = {32749, 65537}},
                                {.dtype = "float32", .shape = {32767, 32769}}}) {
    testbed.load(lower(permutation));
    EXPECT_EQ(testbed.fault_of(launcher(permutation)), "") << test::describe(permutation);
  }
}

TEST_F(Gpu, AKeptKernelIsRightForPointersOneElementOff) {
  const Permutation aligned{.dtype = "float32", .shape = {512, 1024}, .axes = {1, 0}};
  Permutation off = aligned;
  off.source_alignment = off.destination_alignment = 4;
  EXPECT_EQ(fault_on_gpu(off, launcher(aligned)), "");
}

TEST_F(Gpu, AFirstLaunchCanBeCapturedAndReplayedWithNoDaemon) {
  const Permutation permutation{.dtype = "float16", .shape = {999, 1001}, .axes = {1, 0}};
  const Owned<CUstream> stream = make_stream();
  EXPECT_EQ(fault_on_gpu(permutation,
                         [&](CUdeviceptr to, CUdeviceptr from, CUstream) {
                           const Owned<CUgraphExec> graph = capture_graph(stream.get(), [&] {
                             client_->launch(permutation, as_pointer(to), as_pointer(from),
                                             stream.get());
                           });
                           client_.reset();
                           daemon_.reset();
                           check(driver().cuGraphLaunch(graph.get(), stream.get()), "replay");
                           check(driver().cuStreamSynchronize(stream.get()), "replay");
                         }),
            "");
}

// What a client in another language would do: no recipe is bound here.
TEST_F(Gpu, AReplyLaunchesAsPlainData) {
  const Permutation permutation{.dtype = "uint8", .shape = {700, 3, 1001}, .axes = {2, 1, 0}};
  v1::GetKernelResponse response =
      daemon_->channel().get_kernel(test::kernel_request(permutation, ""));
  const v1::Recipe& recipe = response.kernel().recipe();
  EXPECT_EQ(
      fault_on_gpu(
          permutation,
          [&](CUdeviceptr to, CUdeviceptr from, CUstream stream) {
            std::vector<void*> arguments;
            for (v1::Launch::Argument& argument : *response.mutable_launch()->mutable_arguments()) {
              void* pointer =
                  argument.pointer() == v1::Launch::Argument::POINTER_SOURCE ? &from : &to;
              arguments.push_back(argument.has_value() ? argument.mutable_value()->data()
                                                       : pointer);
            }
            check(driver().cuLaunchKernel(LoadedKernel(response.kernel(), 0).function(),
                                          response.launch().blocks(), 1, 1, recipe.threads(), 1, 1,
                                          recipe.shared_bytes(), stream, arguments.data(), nullptr),
                  "launch");
          }),
      "");
}

TEST_F(Gpu, ExecuteWithBytes) {
  test::Random random(41);
  for (int round = 0; round < 12; ++round) {
    const Permutation permutation = test::random_permutation(random, 2 * kMiB);
    EXPECT_EQ(test::fault_of_inline_execute(daemon_->channel(), permutation, "cuda:0"), "")
        << test::describe(permutation);
  }
}

TEST_F(Gpu, ExecuteByIpcFromASecondProcess) {
  test::Random random(51);
  for (int round = 0; round < 8; ++round) {
    const Permutation permutation = test::random_permutation(random, 3 * kMiB);
    EXPECT_EQ(fault_on_gpu(permutation,
                           [&](CUdeviceptr to, CUdeviceptr from, CUstream) {
                             EXPECT_EQ(daemon_->channel()
                                           .execute(ipc_request(permutation,
                                                                {as_pointer(to), as_pointer(from)}))
                                           .device(),
                                       "cuda:0");
                           }),
              "")
        << test::describe(permutation);
  }
}

TEST_F(Gpu, IpcViewsMustFitTheirAllocationAndNotOverlap) {
  const DeviceBuffer memory(8 * kMiB);
  const auto executing = [&](Int offset) {
    return [&, offset] {
      return daemon_->channel().execute(
          ipc_request({.dtype = "float32", .shape = {1024, 1024}},
                      {as_pointer(memory.address() + offset), as_pointer(memory.address())}));
    };
  };
  EXPECT_NO_THROW(executing(4 * kMiB)());
  EXPECT_THAT(executing(4 * kMiB + 4), test::is_refused("ipc.destination", "8388608 bytes"));
  EXPECT_THAT(executing(4 * kMiB - 4), test::is_refused("overlaps"));
}

TEST_F(Gpu, IpcWaitsForALateProducer) {
  const Permutation permutation{.dtype = "int32", .shape = {256, 256}, .axes = {1, 0}};
  const DeviceBuffer late(4 * kMiB);
  const DeviceBuffer ballast(kGiB);
  const Owned<CUevent> ready = make_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(fault_on_gpu(
                permutation,
                [&](CUdeviceptr to, CUdeviceptr from, CUstream stream) {
                  v1::ExecuteRequest request =
                      ipc_request(permutation, {as_pointer(to), as_pointer(late.address())});
                  // This call warms the daemon up, so that without the event the next would come
                  // far too early.
                  std::ignore = daemon_->channel().execute(request);
                  for (int i = 0; i < 600; ++i)
                    check(driver().cuMemsetD8Async(ballast.address(), 0, ballast.bytes(), stream),
                          "dawdle");
                  check(driver().cuMemcpyDtoDAsync(late.address(), from, lower(permutation).bytes(),
                                                   stream),
                        "produce");
                  check(driver().cuEventRecord(ready.get(), stream), "record");
                  CUipcEventHandle handle;
                  check(driver().cuIpcGetEventHandle(&handle, ready.get()), "export the event");
                  request.mutable_ipc()->set_ready_event(&handle, sizeof handle);
                  std::ignore = daemon_->channel().execute(request);
                }),
            "");
}

TEST_F(Gpu, TuneStoresAWinnerForEachTier) {
  const Permutation permutation{.dtype = "uint8", .shape = {1301, 1499}};
  v1::TuneRequest request;
  *request.mutable_problem() = to_wire(permutation);
  const v1::TuneResponse response = daemon_->channel().tune(request);
  EXPECT_THAT(response.candidates(),
              testing::Each(testing::Property(&v1::TuneResponse::Candidate::fault, "")));
  v1::GetKernelRequest kernel = test::kernel_request(permutation, "");
  EXPECT_TRUE(daemon_->channel().get_kernel(kernel).tuned());
  kernel.set_tier("exact");
  const v1::GetKernelResponse exact = daemon_->channel().get_kernel(kernel);
  EXPECT_TRUE(exact.tuned());
  EXPECT_NE(exact.cache(), "miss");
}

TEST_F(Gpu, TuneStoresAWinnerEvenWhenMemoryIsShort) {
  const Permutation permutation{.dtype = "float16", .shape = {30001, 16384}};
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(driver().cuMemGetInfo(&free_bytes, &total_bytes), "query memory");
  v1::TuneRequest request;
  *request.mutable_problem() = to_wire(permutation);
  {
    const DeviceBuffer hog(free_bytes - kGiB);
    const v1::TuneResponse response = daemon_->channel().tune(request);
    EXPECT_TRUE(response.stored());
    EXPECT_LT(saturating_product(response.timed_shape()),
              saturating_product(permutation.shape) / 2);
    EXPECT_THAT(response.candidates(),
                testing::Each(testing::Property(&v1::TuneResponse::Candidate::fault, "")));
  }
  daemon_->restart();
  for (const char* tier : {"class", "exact"}) {
    v1::GetKernelRequest kernel = test::kernel_request(permutation, "");
    kernel.set_tier(tier);
    EXPECT_TRUE(daemon_->channel().get_kernel(kernel).tuned()) << tier;
  }
  EXPECT_EQ(fault_in_testbed(permutation), "");
}

}  // namespace
}  // namespace permuted
