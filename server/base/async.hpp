// The main process's concurrency.
//
// The main process keeps its state on one I/O thread, so it needs no locks. Work that takes time or
// may block is handed to a pool with offload(), and touches nothing shared while it is there.
#pragma once

// GCC 12 takes Asio's recycled coroutine frames for a mismatch.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
#endif

// Boost 1.81's awaitable.hpp needs this, but does not include it.
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <functional>
#include <memory>
#include <optional>

namespace permuted {

namespace asio = boost::asio;

template <class T>
using Task = asio::awaitable<T>;

// Runs `work` on the pool, and resumes on the I/O thread. Exceptions come back too.
Task<void> run_on(asio::thread_pool& pool, const std::function<void()>& work);

// The same for work with a result. Pass a named lambda: GCC 12 destroys a temporary one twice when
// it stands in a co_await expression.
template <class Work>
Task<std::invoke_result_t<const Work&>> offload(asio::thread_pool& pool, const Work& work) {
  std::optional<std::invoke_result_t<const Work&>> result;
  const std::function<void()> store = [&] { result.emplace(work()); };
  co_await run_on(pool, store);
  co_return std::move(*result);
}

// Destroys it on a thread of its own.
void dispose(std::shared_ptr<void> garbage);

// To free a gigabyte takes a tenth of a second. So when this scope ends, a value that `is_large` is
// moved away from the I/O thread.
template <class T>
class Disposal {
 public:
  Disposal(T& value, bool is_large) : value_(is_large ? &value : nullptr) {}
  ~Disposal() {  // NOLINT(bugprone-exception-escape): only if a few bytes cannot be had
    if (value_ != nullptr) dispose(std::make_shared<T>(std::move(*value_)));
  }
  Disposal(const Disposal&) = delete;
  Disposal& operator=(const Disposal&) = delete;

 private:
  T* value_;
};

// Starts a task that nobody waits for. It must not throw.
void start_detached(asio::io_context& io, Task<void> task);

Task<void> sleep_for(std::chrono::steady_clock::duration time);

// Waits for the task, and returns nothing if `time` passes first. The task then runs on with its
// result ignored, so it must own what it uses.
template <class T>
Task<std::optional<T>> within(std::chrono::steady_clock::duration time, Task<T> task) {
  struct Race {
    asio::steady_timer timer;
    std::optional<T> result;
    std::exception_ptr failure;
  };
  const auto executor = co_await asio::this_coro::executor;
  const auto race = std::make_shared<Race>(Race{asio::steady_timer(executor, time), {}, {}});
  asio::co_spawn(executor, std::move(task), [race](const std::exception_ptr& failure, T result) {
    race->failure = failure;
    race->result = std::move(result);
    race->timer.cancel();
  });
  boost::system::error_code cancelled;
  if (!race->result)
    co_await race->timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  if (race->failure) std::rethrow_exception(race->failure);
  co_return std::move(race->result);
}

// A condition variable for coroutines. Waiters wake in the order in which they came.
class Condition {
 public:
  explicit Condition(asio::io_context& io) : timer_(io, asio::steady_timer::time_point::max()) {}

  Task<void> wait();
  // Returns whether anybody was waiting.
  bool notify_one() { return timer_.cancel_one() > 0; }
  void notify_all() { timer_.cancel(); }

 private:
  asio::steady_timer timer_;
};

// Lets a number of tasks in at once, strictly in the order in which they came.
class Semaphore {
 public:
  struct Release {
    void operator()(Semaphore* semaphore) const;
  };
  using Permit = std::unique_ptr<Semaphore, Release>;

  Semaphore(asio::io_context& io, int permits) : handed_over_(io), free_(permits) {}

  Task<Permit> acquire();
  [[nodiscard]] int free() const { return free_; }
  [[nodiscard]] int waiting() const { return waiting_; }

 private:
  Condition handed_over_;
  int free_;
  int waiting_ = 0;
};

// Adds 1 to a counter for as long as this object lives.
class Counted {
 public:
  explicit Counted(int& count) : count_(++count) {}
  ~Counted() { --count_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

 private:
  int& count_;
};

}  // namespace permuted
