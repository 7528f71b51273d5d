#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/base/integers.hpp"

namespace permuted {

// A map that forgets what was used longest ago once it holds more than its budget. Not thread-safe.
// A value that was handed out outlives its eviction.
template <class Value>
class Lru {
 public:
  using Pointer = std::shared_ptr<const Value>;

  explicit Lru(Int max_bytes) : max_bytes_(max_bytes) {}

  // Null on a miss.
  Pointer find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  void insert(std::string key, Pointer value, Int value_bytes) {
    erase(key);
    const Int bytes = value_bytes + std::ssize(key) + kOverheadBytes;
    entries_.push_front({std::move(key), std::move(value), bytes});
    index_[entries_.front().key] = entries_.begin();
    bytes_ += bytes;
    while (bytes_ > max_bytes_) erase(entries_.back().key);
  }

  void erase(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    bytes_ -= entry->bytes;
    index_.erase(found);
    entries_.erase(entry);
  }

  void clear() {
    index_.clear();
    entries_.clear();
    bytes_ = 0;
  }

  [[nodiscard]] Int size() const { return std::ssize(index_); }
  [[nodiscard]] Int bytes() const { return bytes_; }

 private:
  // Roughly the nodes of the list and the index, and the pointer's control block.
  static constexpr Int kOverheadBytes = 192;

  struct Entry {
    std::string key;
    Pointer value;
    Int bytes;
  };

  Int max_bytes_;
  Int bytes_ = 0;
  std::list<Entry> entries_;  // Newest first.
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index_;
};

}  // namespace permuted
