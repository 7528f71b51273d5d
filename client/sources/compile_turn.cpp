#include "client/sources/compile_turn.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "core/base/error.hpp"
#include "core/base/parallel.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

// Each takes about 80 MB.
constexpr int kMostTurns = 8;
// Our own kernels compile in a fraction of this.
constexpr auto kExitPatience = 10s;
// As long as a daemon lets a compile take.
constexpr auto kForkPatience = 60s;

struct Turns {
  std::mutex mutex;
  std::condition_variable ended;
  int taken = 0;
  std::thread::id exiting;  // Once it is set, only that thread gets a turn.
  int forks_waiting = 0;
  bool was_forked_in_one = false;
};

// Never freed, since threads may wait on it as the process exits.
Turns* turns = new Turns;

// A thread with a turn may hold NVRTC's locks, which no child could ever release. So a fork waits
// for the turns to end, and keeps the mutex.
void wait_before_fork() {
  std::unique_lock lock(turns->mutex);
  ++turns->forks_waiting;
  turns->ended.wait_for(lock, kForkPatience, [] { return turns->taken == 0; });
  lock.release();
}

void resume_in_parent() {
  --turns->forks_waiting;
  turns->mutex.unlock();
  turns->ended.notify_all();
}

void renew_turns_in_child() {
  const bool was_in_one = turns->taken > 0 || turns->was_forked_in_one;
  turns = new Turns;
  turns->was_forked_in_one = was_in_one;
}

[[maybe_unused]] const int kTurnsRegistered =
    pthread_atfork(wait_before_fork, resume_in_parent, renew_turns_in_child);

void wait_for_turns() {
  std::unique_lock lock(turns->mutex);
  if (std::exchange(turns->exiting, std::this_thread::get_id()) == std::thread::id())
    turns->ended.wait_for(lock, kExitPatience, [] { return turns->taken == 0; });
}

struct ExitGuard {  // NOLINT(cppcoreguidelines-special-member-functions): it is never copied
  ~ExitGuard() { wait_for_turns(); }
};

}  // namespace

// NVRTC registers exit handlers as it compiles, and those run before any that is older. Only the
// exiting thread's own variables are destroyed before them all.
void CompileTurn::guard_exit() {
  static const ExitGuard kForOtherThreads;
  if (syscall(SYS_gettid) == getpid()) thread_local const ExitGuard kForMainThread;
}

CompileTurn::CompileTurn(const std::function<void()>& while_waiting) {
  const int most = std::min(usable_cores(), kMostTurns);
  while (true) {
    if (while_waiting) while_waiting();
    std::unique_lock lock(turns->mutex);
    if (turns->was_forked_in_one) {
      fail(Code::kFailedPrecondition,
           "this process was forked during a compile that took over {} s, so it cannot compile",
           kForkPatience.count());
    }
    const auto is_free = [&] { return turns->taken < most && turns->forks_waiting == 0; };
    if (!turns->ended.wait_for(lock, 100ms, is_free)) continue;
    if (turns->exiting != std::thread::id() && turns->exiting != std::this_thread::get_id())
      fail(Code::kNotFound, "no kernel is compiled while the process exits");
    ++turns->taken;
    return;
  }
}

CompileTurn::~CompileTurn() {
  const std::lock_guard lock(turns->mutex);
  --turns->taken;
  turns->ended.notify_all();
}

}  // namespace permuted
