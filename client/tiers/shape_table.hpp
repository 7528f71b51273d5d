#pragma once

#include <memory>
#include <unordered_map>

#include "client/tiers/shape.hpp"

namespace permuted {

// The shapes that a client has met. When there are too many it forgets those that nothing holds,
// starting with those that were called least. Safe from any thread.
class ShapeTable {
 public:
  // Null if there is none.
  [[nodiscard]] std::shared_ptr<Shape> find(const ShapeKey& key) const;
  // Returns the table's own, which another thread may have added meanwhile.
  std::shared_ptr<Shape> add(const std::shared_ptr<Shape>& shape);
  [[nodiscard]] std::vector<std::shared_ptr<Shape>> all() const;

 private:
  static constexpr std::size_t kLeastCapacity = 4096;

  void sweep();

  // Guarded by table_lock().
  std::unordered_map<ShapeKey, std::shared_ptr<Shape>, boost::hash<ShapeKey>> shapes_;
  std::size_t capacity_ = kLeastCapacity;
};

}  // namespace permuted
