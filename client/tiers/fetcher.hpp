#pragma once

#include <list>

#include "client/sources/source.hpp"
#include "client/tiers/shape.hpp"
#include "core/classify/tier.hpp"

namespace permuted {

// Asks a source for kernels on threads of its own. They never touch CUDA, since a load would hold
// up every thread's launches, and they end when there is nothing to fetch. Safe from any thread,
// across a fork, and when the process exits in mid-fetch.
class Fetcher : public std::enable_shared_from_this<Fetcher> {
 public:
  struct Fetch {
    std::shared_ptr<Shape> shape;
    v1::GetKernelRequest request;
    std::optional<v1::Kernel>
        kernel{};  // Once it has arrived: nothing if there was none to be had.

    [[nodiscard]] bool is_for_exact() const { return request.tier() == name_of(Tier::kExact); }
  };

  // False while the queue is full, or for a while after a failure.
  [[nodiscard]] bool is_taking_work();
  // It arrives whatever happens.
  void start(Fetch fetch, const KernelSource& source);

  // Each round of loads makes the GPU run dry. So arrivals are due together: once nothing
  // else is on its way, or the first has waited for a second.
  [[nodiscard]] bool has_arrivals_due() const {
    const Clock::time_point due = arrivals_due_;
    return due != kNever && due <= Clock::now();
  }
  std::list<Fetch> take_arrivals();

  // Warns of the first, and takes no work for a time that grows with each.
  void note_failure(std::string_view cause);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  SharedSource for_threads(const KernelSource& source);
  void work(const KernelSource& source);
  void note_arrivals();
  void give_up(std::list<Fetch>& fetches);
  void forget_parents_threads();

  std::atomic<Clock::time_point> arrivals_due_ = kNever;
  // The rest is guarded by table_lock().
  std::list<Fetch> waiting_;
  std::list<Fetch> running_;
  std::list<Fetch> arrived_;
  SharedSource source_;  // For the threads. To make it may read the disk, so it is kept.
  std::size_t threads_ = 0;
  int fork_depth_ = 0;
  Clock::time_point resting_until_;
  std::chrono::seconds last_rest_{0};
  bool has_warned_ = false;
};

}  // namespace permuted
