// Loading a kernel waits for the work of every stream. If that work in turn waits for this thread,
// as a posted receive may, the load never ends. So a call that can do without a kernel asks here.
#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "client/cuda/contexts.hpp"

namespace permuted {

// Gives the streams that the process's framework may use on a device, beside the default one. CUDA
// cannot list them, and its one question about a whole context breaks other threads' captures.
using StreamLister = std::vector<CUstream> (*)(int device);
void set_stream_lister(StreamLister lister);

[[nodiscard]] bool loads_eagerly();

// For one device. Safe from any thread.
class LoadGate {
 public:
  // Whether the program has said, by CUDA_MODULE_LOADING=EAGER, that it cannot bear a late load.
  [[nodiscard]] bool is_shut_for_good() const { return is_shut_for_good_; }

  // Whether a load would now wait for no stream that we know of. With no lister, we know of none.
  // It may first wait, for a bounded time, until the caller's own stream is idle. After a refusal
  // it refuses at no cost for a while.
  [[nodiscard]] bool are_streams_idle(const Queue& queue);

  [[nodiscard]] bool is_open(const Queue& queue) {
    return !is_shut_for_good_ && are_streams_idle(queue);
  }

 private:
  using Clock = std::chrono::steady_clock;

  class Probe;

  // Shows how far the GPU lags behind the host.
  struct Marker {
    QueuedWork work;
    Clock::time_point queued;
    Clock::duration lag{};  // For how long it has been seen not to be done.
  };

  bool try_to_open(const Queue& queue, std::span<const CUstream> streams);
  bool are_others_idle(const Probe& probe, CUstream own, std::span<const CUstream> streams,
                       bool skips_captures);
  Clock::duration take_lag(const Queue& queue, bool is_busy);

  bool is_shut_for_good_ = loads_eagerly();
  std::atomic<Clock::time_point> next_try_{};
  // The thread that sets this owns the members below.
  std::atomic<bool> is_trying_ = false;
  Clock::time_point next_wait_;
  std::optional<Marker> marker_;
  std::size_t last_busy_ = 0;
};

}  // namespace permuted
