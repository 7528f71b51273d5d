#pragma once

#include <unordered_map>
#include <unordered_set>

#include "client/tiers/shape.hpp"

namespace permuted {

// The kernels that a client has fetched and loaded. Safe from any thread. None is ever evicted.
class LoadedKernels {
 public:
  using ClassKey = std::pair<int, KernelClass>;  // With the device.
  using ClassSet = std::unordered_set<ClassKey, boost::hash<ClassKey>>;
  static ClassKey class_of(const Shape& shape) { return {shape.key.device, shape.coarse}; }

  // Loads a kernel that was fetched for this shape. Returns whether it is new.
  bool add(const Shape& shape, const v1::Kernel& kernel);

  // Points the shape at the best kernel that is loaded for it, and returns that. Null for none.
  const LoadedKernel* update(Shape& shape) const;

  [[nodiscard]] bool has_class_of(const Shape& shape) const;
  void mark_prepared(ClassSet classes);

  // So that a class kernel is fetched once for all of its shapes. The first returns false if it is
  // on its way already.
  bool start_fetching_class(const Shape& shape);
  void end_fetching_class(const Shape& shape);

 private:
  // All are guarded by table_lock(). A class kernel is under its coarse Class, or under the fine
  // one if it is tuned.
  std::unordered_map<ClassKey, LoadedKernel, boost::hash<ClassKey>> class_kernels_;
  std::unordered_map<ShapeKey, LoadedKernel, boost::hash<ShapeKey>> exact_kernels_;
  ClassSet prepared_;
  ClassSet on_their_way_;
};

// Exact kernels are never unloaded, so all clients together may have only so many, loaded or on
// their way.
class ExactBudget {
 public:
  ExactBudget();
  [[nodiscard]] bool take() const;
  static void give_back();

 private:
  Int limit_;
};

}  // namespace permuted
