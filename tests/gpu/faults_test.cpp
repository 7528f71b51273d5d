#include <csignal>
#include <future>

#include "tests/gpu/fixture.hpp"
#include "tests/support/execute.hpp"

namespace permuted {
namespace {

// The worker's kernel is queued behind an event that is seconds away, so the kill surely comes
// while the Execute is on the GPU.
TEST_F(Gpu, KillingTheWorkerDuringExecuteCostsOnlyThatRequest) {
  const Permutation permutation{.dtype = "int32", .shape = {256, 256}, .axes = {1, 0}};
  const DeviceBuffer source(4 * kMiB);
  const DeviceBuffer destination(4 * kMiB);
  const DeviceBuffer ballast(8 * kGiB);
  const Owned<CUstream> stream = make_stream();
  const Owned<CUevent> ready = make_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
  v1::ExecuteRequest request =
      ipc_request(permutation, {as_pointer(destination.address()), as_pointer(source.address())});
  std::ignore = daemon_->channel().execute(request);
  const pid_t worker = daemon_->worker("cuda:0");
  ASSERT_NE(worker, 0);

  for (int i = 0; i < 800; ++i)
    check(driver().cuMemsetD8Async(ballast.address(), 0, ballast.bytes(), stream.get()), "dawdle");
  check(driver().cuEventRecord(ready.get(), stream.get()), "record");
  CUipcEventHandle handle;
  check(driver().cuIpcGetEventHandle(&handle, ready.get()), "export the event");
  request.mutable_ipc()->set_ready_event(&handle, sizeof handle);
  auto call = std::async(std::launch::async, [&] { return daemon_->channel().execute(request); });
  ASSERT_EQ(call.wait_for(std::chrono::milliseconds(500)), std::future_status::timeout);
  kill(worker, SIGKILL);
  EXPECT_THAT([&] { call.get(); }, test::fails_with(Code::kUnavailable, "cuda:0 worker died"));

  EXPECT_EQ(test::fault_of_inline_execute(daemon_->channel(), permutation, "cuda:0"), "");
  EXPECT_NE(daemon_->worker("cuda:0"), worker);
  EXPECT_EQ(daemon_->channel().get_status().worker_restarts(), 1);
  EXPECT_EQ(fault_on_gpu(permutation, launcher(permutation)), "") << "our own context must live";
}

}  // namespace
}  // namespace permuted
