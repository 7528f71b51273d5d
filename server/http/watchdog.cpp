#include "server/http/watchdog.hpp"

namespace permuted {

Watchdog::Watchdog(asio::io_context& io, std::function<void()> on_late)
    : state_(std::make_shared<State>(State{asio::steady_timer(io), std::move(on_late)})) {}

void Watchdog::allow(Clock::duration time) {
  state_->deadline = Clock::now() + time;
  if (!state_->is_armed || state_->deadline < state_->timer.expiry()) arm(state_);
}

// NOLINTBEGIN(misc-no-recursion): the handler runs later
void Watchdog::arm(const std::shared_ptr<State>& state) {
  state->is_armed = true;
  state->timer.expires_at(state->deadline);
  state->timer.async_wait([weak = std::weak_ptr(state)](boost::system::error_code cancelled) {
    const std::shared_ptr<State> alive = weak.lock();
    if (cancelled || !alive) return;
    if (Clock::now() < alive->deadline) return arm(alive);
    alive->is_armed = false;
    alive->on_late();
  });
}
// NOLINTEND(misc-no-recursion)

}  // namespace permuted
