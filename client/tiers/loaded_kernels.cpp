#include "client/tiers/loaded_kernels.hpp"

#include "client/cuda/locks.hpp"
#include "client/sources/settings.hpp"

namespace permuted {
namespace {

std::atomic<Int> exact_kernels_taken = 0;

}  // namespace

bool LoadedKernels::add(const Shape& shape, const v1::Kernel& kernel) {
  LoadedKernel loaded(kernel, shape.key.device);
  const KernelConfig& config = loaded.config();
  const ClassKey key{shape.key.device, config.passes.empty() ? config.problem_class : shape.coarse};
  const std::lock_guard lock(table_lock());
  return config.is_exact() ? exact_kernels_.try_emplace(shape.key, std::move(loaded)).second
                           : class_kernels_.try_emplace(key, std::move(loaded)).second;
}

const LoadedKernel* LoadedKernels::update(Shape& shape) const {
  if (shape.supply == Shape::Supply::kPacked) return shape.kernel;
  const ClassKey coarse = class_of(shape);
  const std::shared_lock lock(table_lock());
  if (!prepared_.empty() && prepared_.contains(coarse)) shape.supply = Shape::Supply::kPrepared;
  if (const auto exact = exact_kernels_.find(shape.key); exact != exact_kernels_.end())
    return shape.kernel = &exact->second;
  auto found = class_kernels_.find({shape.key.device, shape.key.fine});
  if (found == class_kernels_.end()) found = class_kernels_.find(coarse);
  if (found != class_kernels_.end()) shape.kernel = &found->second;
  return shape.kernel;
}

bool LoadedKernels::has_class_of(const Shape& shape) const {
  const std::shared_lock lock(table_lock());
  return class_kernels_.contains(class_of(shape));
}

void LoadedKernels::mark_prepared(ClassSet classes) {
  const std::lock_guard lock(table_lock());
  prepared_.merge(classes);
}

bool LoadedKernels::start_fetching_class(const Shape& shape) {
  const std::lock_guard lock(table_lock());
  return on_their_way_.insert(class_of(shape)).second;
}

void LoadedKernels::end_fetching_class(const Shape& shape) {
  const std::lock_guard lock(table_lock());
  on_their_way_.erase(class_of(shape));
}

ExactBudget::ExactBudget() : limit_(exact_kernels_setting()) {}

bool ExactBudget::take() const {
  if (++exact_kernels_taken <= limit_) return true;
  give_back();
  return false;
}

void ExactBudget::give_back() { --exact_kernels_taken; }

}  // namespace permuted
