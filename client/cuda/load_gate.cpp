#include "client/cuda/load_gate.hpp"

#include <boost/scope_exit.hpp>
#include <thread>

#include "posix/posix.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

constexpr auto kBetweenTries = 2ms;
// On an idle stream an event is done at once as a rule, but the driver may send it to the GPU.
constexpr auto kTimeForEvent = 15us;
// The caller's own stream may be waiting for the caller too, so no wait for it is endless.
constexpr auto kLeastPatience = 1s;
constexpr auto kMostPatience = 8s;
// A wait in vain has let the GPU run dry. The next one comes this much later, or more.
constexpr auto kLeastBetweenWaits = 250ms;
constexpr int kRestsForEachWait = 4;

std::atomic<StreamLister> stream_lister = nullptr;

enum class StreamState { kIdle, kBusy, kCapturing };

// For the default stream, the question fails while a stream that it would wait for is captured.
bool is_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

// Any thread may begin a capture at any moment, which a query of its stream would break. To record
// an event does no harm, and the event may be queried if the stream is not captured after that.
class LoadGate::Probe {
 public:
  Probe() { check(driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "create an event"); }
  ~Probe() { driver().cuEventDestroy(event_); }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  [[nodiscard]] StreamState state_of(CUstream stream) const {
    if (is_captured(stream)) return StreamState::kCapturing;
    // Nobody can capture this one, and an event on it would make other streams wait for each other.
    if (is_legacy(stream)) return is_done(stream) ? StreamState::kIdle : StreamState::kBusy;
    // It fails for a stream of another context, whose work no load waits for.
    if (driver().cuEventRecord(event_, stream) != CUDA_SUCCESS) return StreamState::kIdle;
    if (is_captured(stream)) return StreamState::kCapturing;
    const Clock::time_point deadline = Clock::now() + kTimeForEvent;
    while (!is_done(stream)) {
      if (Clock::now() > deadline) return StreamState::kBusy;
    }
    return StreamState::kIdle;
  }

  [[nodiscard]] bool is_idle_by(CUstream stream, Clock::time_point deadline) const {
    const StreamState state = state_of(stream);
    if (state != StreamState::kBusy) return state == StreamState::kIdle;
    for (; Clock::now() < deadline && !is_captured(stream); std::this_thread::sleep_for(20us)) {
      if (is_done(stream)) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] bool is_done(CUstream stream) const {
    return (is_legacy(stream) ? driver().cuStreamQuery(stream) : driver().cuEventQuery(event_)) !=
           CUDA_ERROR_NOT_READY;
  }

  CUevent event_ = nullptr;
};

void set_stream_lister(StreamLister lister) { stream_lister = lister; }

bool loads_eagerly() { return environment("CUDA_MODULE_LOADING") == "EAGER"; }

bool LoadGate::are_streams_idle(const Queue& queue) {
  const StreamLister lister = stream_lister;
  if (lister == nullptr) return true;
  if (Clock::now() < next_try_.load() || is_trying_.exchange(true)) return false;
  BOOST_SCOPE_EXIT_ALL(this) { is_trying_ = false; };
  const ContextScope scope(queue);
  const RelaxedCapture relaxed;
  std::vector<CUstream> streams = lister(queue.device);
  streams.push_back(nullptr);
  if (try_to_open(queue, streams)) return true;
  next_try_ = Clock::now() + kBetweenTries;
  return false;
}

// A host that runs ahead of its GPU never finds its own stream idle. Under DDP it never finds the
// others idle either, since their work is queued behind its own. So it may wait for its own stream
// beside busy ones too, but only if that stream was just seen to move, and for about as long.
bool LoadGate::try_to_open(const Queue& queue, std::span<const CUstream> streams) {
  const Probe probe;
  const auto are_others_idle = [&](bool skips_captures) {
    return this->are_others_idle(probe, queue.stream, streams, skips_captures);
  };
  if (is_capturing(queue)) return are_others_idle(true);
  const StreamState own = probe.state_of(queue.stream);
  if (own == StreamState::kIdle && are_others_idle(false)) return true;

  const Clock::duration lag = take_lag(queue, own == StreamState::kBusy);
  const Clock::time_point start = Clock::now();
  if (start < next_wait_) return false;
  const bool is_alone = own != StreamState::kIdle && are_others_idle(false);
  if (!is_alone && lag == 0s) return false;
  const auto patience = std::clamp<Clock::duration>(2 * lag, is_alone ? kLeastPatience : 0s,  //
                                                    kMostPatience);
  if (probe.is_idle_by(queue.stream, start + patience) && are_others_idle(false)) return true;
  const Clock::time_point end = Clock::now();
  next_wait_ =
      end + std::max<Clock::duration>(kLeastBetweenWaits, kRestsForEachWait * (end - start));
  return false;
}

// It starts at the stream that was last found busy, which usually still is.
bool LoadGate::are_others_idle(const Probe& probe, CUstream own, std::span<const CUstream> streams,
                               bool skips_captures) {
  for (std::size_t step = 0; step < streams.size(); ++step) {
    const std::size_t index = (last_busy_ + step) % streams.size();
    if (streams[index] == (is_legacy(own) ? nullptr : own)) continue;
    const StreamState state = probe.state_of(streams[index]);
    if (state == StreamState::kIdle || (state == StreamState::kCapturing && skips_captures))
      continue;
    last_busy_ = index;
    return false;
  }
  return true;
}

// Zero unless a marker has just been found done.
LoadGate::Clock::duration LoadGate::take_lag(const Queue& queue, bool is_busy) {
  if (!marker_) {
    if (is_busy) marker_.emplace(Marker{QueuedWork(queue), Clock::now()});
    return {};
  }
  if (marker_->work.is_done()) return std::exchange(marker_, std::nullopt).value().lag;
  marker_->lag = Clock::now() - marker_->queued;
  return {};
}

}  // namespace permuted
