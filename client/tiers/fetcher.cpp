#include "client/tiers/fetcher.hpp"

#include "client/cuda/locks.hpp"
#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/base/quiet_thread.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxFetchThreads = 8;
constexpr std::size_t kMaxWaitingFetches = 256;
constexpr std::chrono::seconds kLongestWaitToLoad{1};
constexpr std::chrono::seconds kFirstRest{1};
constexpr std::chrono::seconds kLongestRest{64};

}  // namespace

bool Fetcher::is_taking_work() {
  const std::lock_guard lock(table_lock());
  forget_parents_threads();
  return waiting_.size() < kMaxWaitingFetches && Clock::now() >= resting_until_;
}

void Fetcher::start(Fetch fetch, const KernelSource& source) {
  {
    const std::lock_guard lock(table_lock());
    forget_parents_threads();
    // A class kernel helps more calls than an exact one.
    const bool is_urgent = fetch.shape->kernel == nullptr;
    waiting_.insert(is_urgent ? waiting_.begin() : waiting_.end(), std::move(fetch));
    if (threads_ == kMaxFetchThreads) return;
    ++threads_;
  }
  try {
    start_quiet_thread(
        [self = shared_from_this(), own = for_threads(source)] { self->work(*own); });
  } catch (const std::exception& exception) {
    note_failure(exception.what());
    const std::lock_guard lock(table_lock());
    --threads_;
  }
}

SharedSource Fetcher::for_threads(const KernelSource& source) {
  {
    const std::shared_lock lock(table_lock());
    if (source_) return source_;
  }
  SharedSource own = source.for_background();
  const std::lock_guard lock(table_lock());
  return source_ ? source_ : source_ = own;
}

void Fetcher::work(const KernelSource& source) {
  std::unique_lock lock(table_lock());
  while (!waiting_.empty()) {
    const auto fetch = waiting_.begin();
    running_.splice(running_.end(), waiting_, fetch);
    lock.unlock();
    std::optional<v1::Kernel> kernel;
    try {
      kernel = std::move(*source.get_kernel(fetch->request).mutable_kernel());
    } catch (const std::exception& exception) {
      if (as_error(exception).code() != Code::kNotFound) note_failure(exception.what());
    }
    lock.lock();
    if (kernel) last_rest_ = {};
    fetch->kernel = std::move(kernel);
    arrived_.splice(arrived_.end(), running_, fetch);
    note_arrivals();
  }
  --threads_;
}

void Fetcher::note_arrivals() {
  if (arrived_.empty()) return;
  const bool is_idle = waiting_.empty() && running_.empty();
  arrivals_due_ =
      std::min(arrivals_due_.load(), Clock::now() + (is_idle ? 0s : kLongestWaitToLoad));
}

std::list<Fetcher::Fetch> Fetcher::take_arrivals() {
  const std::lock_guard lock(table_lock());
  arrivals_due_ = kNever;
  return std::exchange(arrived_, {});
}

void Fetcher::note_failure(std::string_view cause) {
  SharedSource failed;
  {
    const std::lock_guard lock(table_lock());
    failed.swap(source_);
    if (Clock::now() >= resting_until_) {
      last_rest_ = std::clamp(2 * last_rest_, kFirstRest, kLongestRest);
      resting_until_ = Clock::now() + last_rest_;
    }
    give_up(waiting_);
    if (std::exchange(has_warned_, true)) return;
  }
  print_warning(fmt::format("going on with slower kernels for now: {}", cause));
}

void Fetcher::give_up(std::list<Fetch>& fetches) {
  arrived_.splice(arrived_.end(), fetches);
  note_arrivals();
}

void Fetcher::forget_parents_threads() {
  if (std::exchange(fork_depth_, fork_depth()) == fork_depth()) return;
  threads_ = 0;
  give_up(waiting_);
  give_up(running_);
}

}  // namespace permuted
