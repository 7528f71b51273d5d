// A load waits for every stream, in the mock driver as on a GPU. No call may wait so to go faster.
#include <thread>

#include "client/api/for_python.hpp"
#include "client/cuda/load_gate.hpp"
#include "tests/client/mock_gpu.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

constexpr std::uintptr_t kOwn = 0x100;
constexpr std::uintptr_t kOther = 0x200;
constexpr int kLongMilliseconds = 100'000;

Stream stream_at(std::uintptr_t number) { return static_cast<Stream>(as_pointer(number)); }

class LateLoads : public test::OnMockGpu {
 protected:
  void SetUp() override {
    set_stream_lister([](int) { return std::vector{stream_at(kOwn), stream_at(kOther)}; });
    freeze_daemon();
    built_in_ = call();
    thaw_daemon();
  }
  void TearDown() override {
    for (const std::uintptr_t stream : {std::uintptr_t{0}, kOwn, kOther}) occupy(stream, 0);
    ask_mock<void>("mock_capture", std::uintptr_t{0});
    set_stream_lister(nullptr);
    unsetenv("CUDA_MODULE_LOADING");
    EXPECT_EQ(ask_mock("mock_broken_captures"), 0);
  }

  static void occupy(std::uintptr_t stream, int milliseconds) {
    ask_mock<void>("mock_occupy", stream, milliseconds);
  }
  int call() { return launch(client_, matrix_, stream_at(kOwn)); }

  // Calls until the daemon has compiled a kernel, and then for longer than it takes to be due.
  void call_past_an_arrival(const std::function<void()>& each_call) {
    while (daemon_.compiles() == 0) each_call();
    for (int i = 0; i < 300; ++i, std::this_thread::sleep_for(5ms)) each_call();
  }

  bool rises_while(const std::function<void()>& before_each_call) {
    const auto deadline = std::chrono::steady_clock::now() + 2min;
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
      before_each_call();
      if (call() != built_in_) return true;
    }
    return false;
  }

  int built_in_ = 0;
};

TEST_F(LateLoads, AKernelWaitsUntilTheOtherStreamsAreIdle) {
  const int loaded = loads();
  for (const std::uintptr_t other : {kOther, std::uintptr_t{0}}) {
    occupy(other, kLongMilliseconds);
    occupy(kOther - other, 0);
    call_past_an_arrival([&] { call(); });
    EXPECT_EQ(loads(), loaded);
  }
  occupy(0, 0);
  EXPECT_TRUE(rises_while([] {}));
}

TEST_F(LateLoads, AStreamThatWaitsForAnotherIsNotWaitedFor) {
  occupy(kOther, kLongMilliseconds);
  occupy(kOwn, kLongMilliseconds);
  call_past_an_arrival([&] { ASSERT_EQ(call(), built_in_); });
}

TEST_F(LateLoads, OwnWorkThatNeverEndsOnlyDelaysACall) {
  occupy(kOwn, kLongMilliseconds);
  call_past_an_arrival([&] { ASSERT_EQ(call(), built_in_); });
}

TEST_F(LateLoads, KernelsArriveInALoopThatNeverSynchronises) {
  const int waited = ask_mock("mock_milliseconds_waited");
  EXPECT_TRUE(rises_while([] { occupy(kOwn, 200); }));
  EXPECT_EQ(ask_mock("mock_milliseconds_waited"), waited);
}

// As under DDP, where the host is always a step ahead of both streams.
TEST_F(LateLoads, KernelsArriveBesideAStreamThatKeepsStep) {
  const int waited = ask_mock("mock_milliseconds_waited");
  EXPECT_TRUE(rises_while([] {
    occupy(kOther, 150);
    occupy(kOwn, 200);
  }));
  EXPECT_EQ(ask_mock("mock_milliseconds_waited"), waited);
}

TEST_F(LateLoads, AnotherThreadsCaptureIsLeftWhole) {
  ask_mock<void>("mock_capture", kOther);
  call_past_an_arrival([&] { ASSERT_EQ(call(), built_in_); });
  ask_mock<void>("mock_capture", std::uintptr_t{0});
  EXPECT_TRUE(rises_while([] {}));
}

TEST_F(LateLoads, SoIsOneThatBeginsDuringOurCheck) {
  ask_mock<void>("mock_capture_in_a_race", kOther);
  call_past_an_arrival([&] { ASSERT_EQ(call(), built_in_); });
}

TEST_F(LateLoads, ACaptureBesideABusyStreamTakesTheKernelAtHand) {
  occupy(kOther, kLongMilliseconds);
  EXPECT_EQ(launch(client_, matrix_, stream_at(0xCA)), built_in_);
}

TEST_F(LateLoads, UnderEagerLoadingOnlySettleLoads) {
  set_stream_lister(nullptr);
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  const Client client(daemon_.unix_options());
  launch(client, matrix_);
  const int loaded = loads();
  call_past_an_arrival([&] { ASSERT_EQ(launch(client, matrix_), built_in_); });
  EXPECT_EQ(launch(client, matrix_, stream_at(0xCA)), built_in_);
  EXPECT_EQ(loads(), loaded);
  client.settle();
  EXPECT_NE(launch(client, matrix_), built_in_);
  EXPECT_NE(launch(client, {.dtype = "float16", .shape = {2048, 4096}}), built_in_);
}

TEST_F(LateLoads, UnderEagerLoadingAStartBesideABusyStreamLoadsNothing) {
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  const Client client(daemon_.unix_options());
  const int loaded = loads();
  occupy(kOther, kLongMilliseconds);
  // Nothing has been loaded on this device yet.
  const for_python::Queue queue{1, stream_at(kOwn), nullptr};
  EXPECT_FALSE(for_python::try_loading_built_in(client, queue));
  EXPECT_EQ(loads(), loaded);
  occupy(kOther, 0);
  client.settle();
  EXPECT_TRUE(for_python::try_loading_built_in(client, queue));
}

TEST_F(LateLoads, APreparedGatherLoadsNothingToZeroItsSkippedPages) {
  Permutation gather = matrix_;
  gather.pages = {.count = 4, .source_index_dtype = "int32"};
  client_.prepare(gather);
  Addresses addresses(as_pointer(Int{2} << 40), as_pointer(Int{1} << 40));
  addresses.set(kSourcePages, as_pointer(Int{3} << 40));
  const int loaded = loads();
  for_python::BoundRequest bound(gather, &client_, addresses);
  bound.clear_skipped_pages(gather, 0);
  bound.run(addresses, nullptr);
  EXPECT_EQ(loads(), loaded);
}

TEST_F(LateLoads, ACallThatWasLoadedAheadLoadsNothing) {
  const Addresses addresses(as_pointer(Int{2} << 40), as_pointer(Int{1} << 40));
  const int loaded = loads();
  call_past_an_arrival([&] { for_python::run_loaded(matrix_, client_, addresses, nullptr); });
  EXPECT_EQ(loads(), loaded);

  const Permutation scaled{.dtype = "float32", .shape = {512, 512}, .scale = {2.0}};
  for_python::load_ahead(scaled, client_, addresses, nullptr);
  const int loaded_ahead = loads();
  for_python::run_loaded(scaled, client_, addresses, nullptr);
  EXPECT_EQ(loads(), loaded_ahead);
  EXPECT_GE(ask_mock("mock_last_launched_library"), loaded);
}

}  // namespace
}  // namespace permuted
