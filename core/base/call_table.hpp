#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

namespace permuted {

// Remembers what was worked out for each kind of call. When it is full, it forgets the entries that
// were found least often, unless someone else holds them.
//
// The caller does the locking. Several threads may find at once, but none while another adds.
template <class Key, class Value, class Hash = std::hash<Key>>
class CallTable {
 public:
  using Pointer = std::shared_ptr<Value>;

  CallTable() = default;
  CallTable(const CallTable&) = delete;
  CallTable& operator=(const CallTable&) = delete;

  // Null if there is none.
  [[nodiscard]] Pointer find(const Key& key) const {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.finds.fetch_add(1, std::memory_order_relaxed);
    return found->second.value;
  }

  // Returns the table's own, which another thread may have added meanwhile.
  Pointer add(const Key& key, const Pointer& value) {
    // They are destroyed once the table is whole again, since that may run any code.
    const std::vector<Pointer> forgotten =
        entries_.size() < capacity_ ? std::vector<Pointer>() : sweep();
    return entries_.try_emplace(key, value).first->second.value;
  }

  [[nodiscard]] std::vector<Pointer> all() const {
    std::vector<Pointer> values;
    values.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) values.push_back(entry.value);
    return values;
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  // How often it has had to forget some.
  [[nodiscard]] std::size_t sweeps() const { return sweeps_; }

 private:
  static constexpr std::size_t kLeastCapacity = 4096;
  static constexpr std::size_t kKept = kLeastCapacity / 4;

  struct Entry {
    explicit Entry(Pointer given) : value(std::move(given)) {}
    Pointer value;
    mutable std::atomic<std::size_t> finds = 0;
  };
  using Entries = std::unordered_map<Key, Entry, Hash>;

  std::vector<Pointer> sweep() {
    std::vector<typename Entries::iterator> unheld;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->second.value.use_count() == 1) unheld.push_back(entry);
    }
    std::ranges::sort(unheld, {}, [](auto entry) { return entry->second.finds.load(); });
    unheld.resize(unheld.size() - std::min(unheld.size(), kKept));
    std::vector<Pointer> forgotten;
    forgotten.reserve(unheld.size());
    for (const auto& entry : unheld)
      forgotten.push_back(std::move(entries_.extract(entry).mapped().value));
    capacity_ = std::max(kLeastCapacity, 2 * entries_.size());
    ++sweeps_;
    return forgotten;
  }

  Entries entries_;
  std::size_t capacity_ = kLeastCapacity;
  std::size_t sweeps_ = 0;
};

}  // namespace permuted
