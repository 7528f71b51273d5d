// A child that is forked while another thread is inside the library.
#include <dlfcn.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <latch>
#include <thread>

#include "client/cuda/locks.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

const Permutation kParents{.dtype = "float16", .shape = {4096, 4096}};
const Permutation kChilds{.dtype = "int8", .shape = {3, 5}};

class Fork : public testing::Test {
 protected:
  void SetUp() override {
    // Once it is loaded, the client's own dlopen finds it by its name.
    ASSERT_NE(dlopen((test::program_directory() + "/mock/libcuda.so.1").c_str(), RTLD_NOW),
              nullptr);
  }

  // A child that hangs is ended by its alarm.
  pid_t fork_and_get_a_kernel() {
    const pid_t child = fork();
    if (child != 0) return child;
    alarm(60);
    unsetenv("MOCK_CUDA_STEPS");
    try {
      std::ignore = client_.kernel(kChilds);
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }

  test::Daemon daemon_{test::kNoGpu, {"--compile-workers", "1"}};
  const Client client_{daemon_.unix_options()};
};

TEST_F(Fork, InMidRequestBothGetTheirOwnAnswer) {
  const pid_t worker = daemon_.worker("compile");
  kill(worker, SIGSTOP);
  const std::uint64_t before = daemon_.requests();
  std::future<void> parent =
      std::async(std::launch::async, [this] { std::ignore = client_.kernel(kParents); });
  std::uint64_t polls = 0;
  EXPECT_TRUE(test::eventually([&] { return daemon_.requests() > before + ++polls; }));
  const pid_t child = fork_and_get_a_kernel();
  kill(worker, SIGCONT);
  EXPECT_EQ(wait_for_exit(child), 0);
  EXPECT_NO_THROW(parent.get());
  EXPECT_EQ(daemon_.compiles(), 2);
}

TEST_F(Fork, WhileACubinIsLoadedTheChildHoldsNoLock) {
  const test::TemporaryDirectory steps;
  test::write_file(steps / "load", "");
  setenv("MOCK_CUDA_STEPS", steps.path().c_str(), 1);
  // No other test has this key, so it is loaded even if they ran in this process.
  std::future<void> parent = std::async(std::launch::async, [this] {
    std::ignore =
        client_.compile({.text = R"(extern "C" __global__ void forked() {})"}).function("forked");
  });
  EXPECT_TRUE(test::eventually([&] { return std::filesystem::exists(steps / "trace"); }));
  EXPECT_EQ(wait_for_exit(fork_and_get_a_kernel()), 0);
  std::filesystem::remove(steps / "load");
  EXPECT_NO_THROW(parent.get());
  unsetenv("MOCK_CUDA_STEPS");
}

TEST_F(Fork, WhileATableIsReadTheChildHoldsNoLock) {
  std::promise<void> is_held;
  std::latch has_forked(1);
  const std::jthread reader([&] {
    std::shared_lock lock(table_lock());
    is_held.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    lock.unlock();
    // To ThreadSanitizer, a thread that had ended would be a leak in the child.
    has_forked.wait();
  });
  is_held.get_future().wait();
  const pid_t child = fork_and_get_a_kernel();
  has_forked.count_down();
  EXPECT_EQ(wait_for_exit(child), 0);
}

}  // namespace
}  // namespace permuted
