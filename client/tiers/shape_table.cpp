#include "client/tiers/shape_table.hpp"

#include <algorithm>

#include "client/cuda/locks.hpp"

namespace permuted {

std::shared_ptr<Shape> ShapeTable::find(const ShapeKey& key) const {
  const std::shared_lock lock(table_lock());
  const auto found = shapes_.find(key);
  return found == shapes_.end() ? nullptr : found->second;
}

std::shared_ptr<Shape> ShapeTable::add(const std::shared_ptr<Shape>& shape) {
  const std::lock_guard lock(table_lock());
  if (shapes_.size() >= capacity_) sweep();
  return shapes_.try_emplace(shape->key, shape).first->second;
}

std::vector<std::shared_ptr<Shape>> ShapeTable::all() const {
  const std::shared_lock lock(table_lock());
  std::vector<std::shared_ptr<Shape>> shapes;
  shapes.reserve(shapes_.size());
  for (const auto& [key, shape] : shapes_) shapes.push_back(shape);
  return shapes;
}

void ShapeTable::sweep() {
  std::vector<std::pair<Int, decltype(shapes_)::iterator>> by_calls;
  for (auto entry = shapes_.begin(); entry != shapes_.end(); ++entry) {
    if (entry->second.use_count() == 1) by_calls.emplace_back(entry->second->calls, entry);
  }
  std::ranges::sort(by_calls, {}, [](const auto& pair) { return pair.first; });
  by_calls.resize(by_calls.size() - std::min(by_calls.size(), kLeastCapacity / 4));
  for (const auto& [calls, entry] : by_calls) shapes_.erase(entry);
  capacity_ = std::max(kLeastCapacity, 2 * shapes_.size());
}

}  // namespace permuted
