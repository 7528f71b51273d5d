#include "timeline.hpp"

namespace permuted::python {
namespace {

using for_python::Moment;
using Instant = Timeline::Instant;

constexpr std::size_t kMaxEntries = 16'384;

bool has_come(const Instant& instant) {
  const auto* moment = std::get_if<Moment>(&instant);
  return moment == nullptr || moment->has_come();
}

double seconds_between(const Instant& earlier, const Instant& later) {
  if (const auto* moment = std::get_if<Moment>(&later))
    return moment->seconds_since(std::get<Moment>(earlier));
  return std::chrono::duration<double>(std::get<0>(later) - std::get<0>(earlier)).count();
}

}  // namespace

std::optional<Instant> Timeline::now(const View& tensor) {
  if (tensor.device == torch::kHost) return std::chrono::steady_clock::now();
  {
    const std::lock_guard lock(tables_lock());
    if (!device_) device_ = tensor.device;
    if (device_ != tensor.device || pending_.size() == kMaxEntries) return std::nullopt;
  }
  const for_python::Queue queue = queue_of(tensor);
  if (for_python::is_capturing(queue)) return std::nullopt;
  return Moment(queue);
}

void Timeline::add(Entry entry, const Instant& start, const Call& call) {
  const std::optional<Instant> end = now(call.on_device());
  entry.was_queued = call.device() == torch::kHost || call.is_transfer() || !has_come(start);
  const std::lock_guard lock(tables_lock());
  if (end) pending_.push_back({std::move(entry), start, *end});
  take_ended();
}

std::vector<Timeline::Entry> Timeline::entries() {
  const std::lock_guard lock(tables_lock());
  take_ended();
  return {entries_.begin(), entries_.end()};
}

// Each start is counted from the one before, since a GPU gives a long time only as a float.
void Timeline::take_ended() {
  for (; !pending_.empty() && has_come(pending_.front().end); pending_.pop_front()) {
    auto& [entry, start, end] = pending_.front();
    if (last_start_) entry.start = entries_.back().start + seconds_between(*last_start_, start);
    entry.seconds = seconds_between(start, end);
    last_start_ = start;
    entries_.push_back(std::move(entry));
    if (entries_.size() > kMaxEntries) entries_.pop_front();
  }
}

}  // namespace permuted::python
