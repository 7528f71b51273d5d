#include "server/base/async.hpp"

#include <malloc.h>

#include <boost/asio/detached.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace permuted {

// With co_spawn, the result would wait in the pool's queue behind all other work.
Task<void> run_on(asio::thread_pool& pool, const std::function<void()>& work) {
  const auto start = [&pool, &work](auto resume) {
    auto guard = asio::make_work_guard(resume);
    asio::post(pool, [&work, resume = std::move(resume), guard = std::move(guard)]() mutable {
      std::exception_ptr failure;
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      asio::post(guard.get_executor(),
                 [resume = std::move(resume), failure = std::move(failure)]() mutable {
                   resume(failure);
                 });
    });
  };
  return asio::async_initiate<decltype(asio::use_awaitable), void(std::exception_ptr)>(
      start, asio::use_awaitable);
}

void dispose(std::shared_ptr<void> garbage) {
  static asio::thread_pool thread(1);
  asio::post(thread, [garbage = std::move(garbage)]() mutable {
    garbage.reset();
    // Many small blocks would otherwise stay with the thread that made them.
    malloc_trim(0);
  });
}

void start_detached(asio::io_context& io, Task<void> task) {
  asio::co_spawn(io, std::move(task), asio::detached);
}

Task<void> sleep_for(std::chrono::steady_clock::duration time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<void> Condition::wait() {
  boost::system::error_code cancelled;
  co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
}

Task<Semaphore::Permit> Semaphore::acquire() {
  if (free_ > 0) {
    --free_;
  } else {
    const Counted waiter(waiting_);
    co_await handed_over_.wait();
  }
  co_return Permit(this);
}

void Semaphore::Release::operator()(Semaphore* semaphore) const {
  if (!semaphore->handed_over_.notify_one()) ++semaphore->free_;
}

}  // namespace permuted
