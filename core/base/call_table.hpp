#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

namespace permuted {

// Remembers what was worked out for each kind of call. Once it is full, each new entry makes it
// forget an old one that nobody holds or has found lately. This is the clock algorithm, whose hand
// here moves only a few steps at a time, so that no call pays for many entries.
//
// The caller does the locking. Several threads may find at once, but none while another adds.
template <class Key, class Value, class Hash = std::hash<Key>>
class CallTable {
 public:
  using Pointer = std::shared_ptr<Value>;

  explicit CallTable(std::size_t capacity = 4096) : capacity_(capacity) {}
  CallTable(const CallTable&) = delete;
  CallTable& operator=(const CallTable&) = delete;

  // Null if there is none.
  [[nodiscard]] Pointer find(const Key& key) const {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.was_found.store(true, std::memory_order_relaxed);
    return found->second.value;
  }

  // Returns the table's own, which another thread may have added meanwhile.
  Pointer add(Key key, const Pointer& value) {
    if (entries_.empty()) entries_.reserve(2 * capacity_);
    // They are destroyed once the table is whole again, since that may run any code.
    const Forgotten forgotten = make_room();
    const auto [entry, is_new] = entries_.try_emplace(std::move(key), value);
    if (is_new) by_age_.push_back(&*entry);
    return entry->second.value;
  }

  [[nodiscard]] std::vector<Pointer> all() const {
    std::vector<Pointer> values;
    values.reserve(entries_.size());
    for (const auto* entry : by_age_) values.push_back(entry->second.value);
    return values;
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  // How many entries it has had to forget.
  [[nodiscard]] std::size_t forgotten() const { return forgotten_; }

 private:
  static constexpr int kMostSteps = 16;
  // Two, so that a table which has grown past its capacity shrinks again.
  using Forgotten = std::array<Pointer, 2>;

  struct Entry {
    explicit Entry(Pointer given) : value(std::move(given)) {}
    Pointer value;
    mutable std::atomic<bool> was_found = false;  // Since the hand last passed it.
  };

  Forgotten make_room() {
    Forgotten values;
    auto next = values.begin();
    for (int step = 0; step < kMostSteps && size() >= capacity_ && next != values.end(); ++step) {
      auto* oldest = by_age_.front();
      by_age_.pop_front();
      Entry& entry = oldest->second;
      if (entry.was_found.exchange(false) || entry.value.use_count() > 1) {
        by_age_.push_back(oldest);
        continue;
      }
      *next++ = std::move(entry.value);
      entries_.erase(entries_.find(oldest->first));
      ++forgotten_;
    }
    return values;
  }

  std::size_t capacity_;
  std::unordered_map<Key, Entry, Hash> entries_;
  std::deque<std::pair<const Key, Entry>*> by_age_;
  std::size_t forgotten_ = 0;
};

}  // namespace permuted
