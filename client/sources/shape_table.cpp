#include "client/sources/shape_table.hpp"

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
  const auto is_free = [](const auto& entry) { return entry.second.use_count() == 1; };
  std::erase_if(shapes_, [&](const auto& entry) {
    Shape& shape = *entry.second;
    const Int calls = shape.calls;
    return calls - std::exchange(shape.calls_at_last_sweep, calls) <= 1 && is_free(entry);
  });
  if (shapes_.size() > capacity_ / 2) std::erase_if(shapes_, is_free);
  capacity_ = std::max(kLeastCapacity, 2 * shapes_.size());
}

}  // namespace permuted
