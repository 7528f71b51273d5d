#pragma once

#include "server/base/async.hpp"

namespace permuted {

// Calls back once a deadline has passed. A request moves its deadline several times, so that must
// be cheap: the timer is touched only if it would ring too late. For the I/O thread.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  // It is not called after the watchdog is destroyed.
  Watchdog(asio::io_context& io, std::function<void()> on_late);

  void allow(Clock::duration time);
  void rest() { state_->deadline = Clock::time_point::max(); }

 private:
  struct State {
    asio::steady_timer timer;
    std::function<void()> on_late;
    Clock::time_point deadline = Clock::time_point::max();
    bool is_armed = false;
  };

  static void arm(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
};

}  // namespace permuted
