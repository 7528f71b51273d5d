// How a client rises through the tiers, against a real daemon and the mock driver.
#include <permuted/permuted.h>
#include <sys/wait.h>

#include <future>

#include "tests/client/mock_gpu.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using Rising = test::OnMockGpu;

TEST_F(Rising, ACallGoesFromBuiltInToClassToExactAndNeverWaits) {
  freeze_daemon();
  const int built_in = launch(client_, matrix_);
  EXPECT_EQ(launch(client_, matrix_), built_in);
  thaw_daemon();
  const int of_class = rise(client_, matrix_, built_in);
  const int exact = rise(client_, matrix_, of_class);
  EXPECT_NE(exact, built_in);
  EXPECT_EQ(launch(client_, {.dtype = "float16", .shape = {2048, 4096}}), of_class);
  EXPECT_EQ(daemon_.compiles(), 2);
}

TEST_F(Rising, ACachedExactKernelIsFoundWithoutBeingEarned) {
  const Permutation small{.dtype = "int8", .shape = {8, 9}};
  launch(client_, small);
  client_.settle();
  const int exact = launch(client_, small);
  const Client next(daemon_.unix_options());
  // A compile would take ten thousand calls to earn.
  for (int call = 0; call < 5000 && launch(next, small) != exact; ++call) usleep(2000);
  EXPECT_EQ(launch(next, small), exact);
}

TEST_F(Rising, ShapesThatDoNotComeBackAskForNoExactKernel) {
  rise(client_, matrix_, launch(client_, matrix_));
  const std::uint64_t requests = daemon_.requests();
  // Each has over 20 ms of a GPU's time, in one call for each layer.
  for (Int tokens = 16'384; tokens < 32'768; tokens += 64) {
    for (int layer = 0; layer < 80; ++layer)
      launch(client_, {.dtype = "float16", .shape = {tokens, 8192}});
  }
  EXPECT_EQ(daemon_.requests(), requests + 1);
}

TEST_F(Rising, AHeldKernelAndAPreparedShapeRiseOnlyWhenSettled) {
  const Permutation odd{.dtype = "float16", .shape = {4097, 4099}};
  const Kernel kernel = client_.kernel(matrix_);
  client_.prepare(odd);
  const std::array before{launch(kernel), launch(client_, odd)};
  const int loaded = loads();
  const std::uint64_t requests = daemon_.requests();
  for (int call = 0; call < 5000; ++call)
    ASSERT_EQ((std::array{launch(kernel), launch(client_, odd)}), before);
  EXPECT_EQ(loads(), loaded);
  EXPECT_EQ(daemon_.requests(), requests + 1);
  client_.settle();
  EXPECT_GE(launch(kernel), loaded);
  EXPECT_GE(launch(client_, odd), loaded);
}

TEST_F(Rising, ACaptureWaitsForTheClassKernel) {
  const int captured = launch(client_, matrix_, static_cast<Stream>(as_pointer(0xCA)));
  EXPECT_EQ(captured, launch(client_.kernel(matrix_)));
}

TEST_F(Rising, ACaptureDoesWithoutADaemonThatHangs) {
  freeze_daemon();
  const int built_in = launch(client_, matrix_);
  EXPECT_EQ(launch(client_, matrix_, static_cast<Stream>(as_pointer(0xCA))), built_in);
  thaw_daemon();
}

TEST_F(Rising, WithNoDaemonItWarnsOnceAndSettleReportsIt) {
  setenv("PERMUTED_CONNECT_TIMEOUT", "0.01", 1);
  kill(daemon_.process().pid(), SIGKILL);
  daemon_.process().wait();
  testing::internal::CaptureStderr();
  const int built_in = launch(client_, matrix_, static_cast<Stream>(as_pointer(0xCA)));
  for (int call = 0; call < 300; ++call, usleep(5000))
    EXPECT_EQ(launch(client_, matrix_), built_in);
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
  EXPECT_THAT([&] { client_.settle(); }, test::fails_with(Code::kUnavailable, "no daemon answers"));
  EXPECT_THAT([&] { launch(client_, {.dtype = "int8", .shape = {4, 4}, .axes = {0, 0}}); },
              test::is_refused("axes"));
  EXPECT_THAT([&] { launch(client_, {.dtype = "f32", .shape = {4, 4}, .scale = {2.0}}); },
              test::fails_with(Code::kUnavailable, "no daemon answers"));
  unsetenv("PERMUTED_CONNECT_TIMEOUT");
}

TEST_F(Rising, WithNoBudgetSettleGivesTheClassKernel) {
  setenv("PERMUTED_EXACT_KERNELS", "0", 1);
  permuted_client* client = nullptr;
  ASSERT_EQ(permuted_client_create(daemon_.unix_options().server.c_str(), nullptr, &client), 0);
  const Client frugal(daemon_.unix_options());
  unsetenv("PERMUTED_EXACT_KERNELS");
  launch(frugal, matrix_);
  frugal.settle();
  EXPECT_EQ(launch(frugal, matrix_), launch(client_.kernel(matrix_)));
  EXPECT_EQ(permuted_client_settle(client), 0);
  permuted_client_destroy(client);
  EXPECT_EQ(daemon_.compiles(), 1);
}

TEST_F(Rising, ManyThreadsRiseTogether) {
  std::vector<std::future<void>> threads;
  threads.reserve(8);
  for (Int thread = 0; thread < 8; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      for (Int call = 0; call < 1000; ++call, usleep(500))
        launch(client_, {.dtype = "int32", .shape = {4096, 4096 + (thread + call) % 3}});
      client_.settle();
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_LE(daemon_.compiles(), 5);
}

// After a fork among threads, one sanitizer allows no new thread, and the other's allocator may
// stay locked.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST_F(Rising, AChildForkedInMidFetchFetchesForItselfAndMayExitInOne) {
  freeze_daemon();
  const int built_in = launch(client_, matrix_);
  const pid_t child = fork();
  if (child == 0) {
    thaw_daemon();
    const bool has_risen = rise(client_, matrix_, built_in) != built_in;
    launch(client_, {.dtype = "int8", .shape = {5000, 5001}});
    std::quick_exit(has_risen ? 0 : 1);
  }
  EXPECT_EQ(wait_for_exit(child), 0);
}
#endif

}  // namespace
}  // namespace permuted
