#pragma once

#include <chrono>
#include <deque>

#include "decisions.hpp"

namespace permuted::python {

// For a profile: when the latest large calls on one device ran, and for how long. On a GPU it goes
// by that GPU's clock, and never waits for it. Safe from any thread.
class Timeline {
 public:
  struct Entry {
    std::shared_ptr<const Decision> decision;
    Outcome outcome;
    double start = 0;  // In seconds.
    double seconds = 0;
    bool was_queued = true;  // If not, the GPU was waiting for the host.
  };

  using Instant = std::variant<std::chrono::steady_clock::time_point, for_python::Moment>;

  // Nothing for a call that cannot be timed: it is being captured, or is on another GPU.
  std::optional<Instant> now(const View& tensor);
  // For a call that has just been made.
  void add(Entry entry, const Instant& start, const Call& call);

  // Those that have ended, oldest first.
  std::vector<Entry> entries();

 private:
  struct Pending {
    Entry entry;
    Instant start;
    Instant end;
  };

  void take_ended();

  // All are guarded by tables_lock().
  std::optional<int> device_;
  std::deque<Pending> pending_;
  std::optional<Instant> last_start_;
  std::deque<Entry> entries_;
};

}  // namespace permuted::python
