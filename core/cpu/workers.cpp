#include "core/cpu/workers.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <permuted/host.hpp>
#include <system_error>

#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "core/base/quiet_thread.hpp"

namespace permuted {
namespace {

constexpr int kMaxHostThreads = 1024;
constexpr std::chrono::seconds kIdleLifetime{5};

std::atomic<int> chosen_threads = 0;

// One call of in_parts.
struct SharedWork {
  const std::function<void(Int)>& task;
  Int count;
  std::atomic<Int> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr first_error{};
  cpu_set_t cores{};
  // These two are guarded by the pool's mutex.
  Int helpers_wanted = 0;
  Int helpers_busy = 0;

  void take_tasks() {
    try {
      for (Int i = next++; i < count && !has_failed; i = next++) task(i);
    } catch (...) {
      if (!has_failed.exchange(true)) first_error = std::current_exception();
    }
  }
};

class ThreadPool {
 public:
  // The caller never waits for a helper to start, so the work gets done even if none can.
  void run(SharedWork& work, Int helpers) {
    std::unique_lock lock(mutex_);
    work.helpers_wanted = helpers;
    waiting_.push_back(&work);
    wanted_ += helpers;
    start_threads();
    lock.unlock();
    for (Int i = 0; i < helpers; ++i) has_work_.notify_one();
    work.take_tasks();
    lock.lock();
    waiting_.remove(&work);
    wanted_ -= work.helpers_wanted;
    has_left_.wait(lock, [&] { return work.helpers_busy == 0; });
  }

 private:
  void start_threads() {
    try {
      for (; idle_ < wanted_; ++idle_) start_quiet_thread([this] { serve(); });
    } catch (const std::system_error&) {
      // The system has no more threads.
    }
  }

  void serve() {
    pthread_setname_np(pthread_self(), "permuted-cpu");
    cpu_set_t own_cores{};
    std::unique_lock lock(mutex_);
    while (has_work_.wait_for(lock, kIdleLifetime, [&] { return !waiting_.empty(); })) {
      SharedWork& work = *waiting_.front();
      if (--work.helpers_wanted == 0) waiting_.pop_front();
      --wanted_;
      --idle_;
      ++work.helpers_busy;
      lock.unlock();
      if (!CPU_EQUAL(&own_cores, &work.cores)) {
        own_cores = work.cores;
        sched_setaffinity(0, sizeof own_cores, &own_cores);
      }
      work.take_tasks();
      lock.lock();
      ++idle_;
      if (--work.helpers_busy == 0) has_left_.notify_all();
    }
    --idle_;
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_left_;
  std::list<SharedWork*> waiting_;
  Int wanted_ = 0;  // The helpers that waiting_ still wants.
  Int idle_ = 0;
};

// Never freed, since its threads may outlive the program's end. A forked child has none of those
// threads, and the mutex may be held there, so it makes a pool of its own.
ThreadPool* current_pool = [] {
  pthread_atfork(nullptr, nullptr, [] { current_pool = new ThreadPool; });
  return new ThreadPool;
}();

}  // namespace

void set_host_threads(int count) {
  if (count < 0 || count > kMaxHostThreads)
    reject("count: {} must be from 1 to {}, or 0 for all usable cores", count, kMaxHostThreads);
  chosen_threads = count;
}

int host_threads() {
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : usable_cores();
}

void in_parts(Int count, Int part, const std::function<void(Int, Int)>& task, int threads) {
  if (count <= 0) return;
  if (count <= part) return task(0, count);
  const std::function<void(Int)> numbered = [&](Int i) {
    task(i * part, std::min(count, (i + 1) * part));
  };
  SharedWork work{.task = numbered, .count = ceil_div(count, part)};
  const Int helpers = std::min<Int>(threads > 0 ? threads : host_threads(), work.count) - 1;
  if (helpers > 0 && current_pool != nullptr) {
    sched_getaffinity(0, sizeof work.cores, &work.cores);
    current_pool->run(work, helpers);
  } else {
    work.take_tasks();
  }
  if (work.first_error) std::rethrow_exception(work.first_error);
}

}  // namespace permuted
