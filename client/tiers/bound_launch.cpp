#include "client/tiers/bound_launch.hpp"

#include "client/cuda/locks.hpp"
#include "core/base/error.hpp"
#include "core/bind/addresses.hpp"

namespace permuted {
namespace {

// Null means the built-in one.
const LoadedKernel* kernel_for(KernelStore& store, const std::shared_ptr<Shape>& shape,
                               const Queue& queue, Upgrades upgrades) {
  if (upgrades == Upgrades::kByItself) return store.kernel_for_call(shape, queue);
  const LoadedKernel* kernel = shape->kernel;
  if (upgrades == Upgrades::kWhenAsked) {
    if (kernel == nullptr) fail(Code::kFailedPrecondition, "the kernel has not arrived");
    return kernel;
  }
  ++shape->calls;
  return kernel != nullptr ? kernel : &store.held_kernel(*shape);
}

void launch_built_in(KernelStore& store, const Canonical& problem, const Pointers& pointers,
                     const Queue& queue) {
  const BuiltInBinding binding = bind_built_in(problem).value();
  store.built_in(binding.kind, queue.device).launch(binding, pointers, queue.stream);
}

}  // namespace

void launch_once(KernelStore& store, const Permutation& permutation, Problem& problem,
                 const Pointers& pointers, const Queue& queue, Upgrades upgrades) {
  if (shares_pool(problem, pointers))
    return copy_within_pool(problem, pointers, queue.device, queue.stream);
  take_alignment(problem, pointers);
  const Canonical canonical = canonicalize(problem);
  const LoadedKernel* kernel = kernel_for(
      store, store.shape_of(permutation, problem, canonical, queue.device), queue, upgrades);
  if (kernel == nullptr) return launch_built_in(store, canonical, pointers, queue);
  kernel->launch(bind_problem(kernel->recipe(), canonical), pointers, queue.stream);
}

BoundLaunch::BoundLaunch(std::shared_ptr<KernelStore> store, Permutation permutation,
                         Upgrades upgrades, std::optional<int> device)
    : store_(std::move(store)),
      permutation_(std::move(permutation)),
      problem_(lower(permutation_)),
      upgrades_(upgrades) {
  if (problem_.elements() == 0) return;
  shape_ = store_->shape_of(permutation_, problem_, canonicalize(problem_),
                            device ? *device : store_->device());
  if (upgrades != Upgrades::kWhenSettled) return;
  // Asking for it counts as a call, so that settle() upgrades it before its first launch.
  ++shape_->calls;
  bound_to(store_->held_kernel(*shape_));
}

bool BoundLaunch::has_compiled_kernel(CUstream stream, const void* destination) const {
  return !shape_ ||
         store_->kernel_at_hand(shape_, {shape_->key.device, stream, destination}) != nullptr;
}

void BoundLaunch::launch(const Pointers& pointers, CUstream stream) const {
  if (!shape_) return;
  check_addresses(problem_, pointers);
  const Queue queue{shape_->key.device, stream, first_destination(pointers)};
  if (!is_as_aligned(problem_, pointers) || shares_pool(problem_, pointers)) {
    Problem problem = problem_;
    return launch_once(*store_, permutation_, problem, pointers, queue, upgrades_);
  }
  const LoadedKernel* kernel = kernel_for(*store_, shape_, queue, upgrades_);
  if (kernel == nullptr) return launch_built_in(*store_, canonicalize(problem_), pointers, queue);
  kernel->launch(bound_to(*kernel).binding, pointers, stream);
}

const BoundLaunch::Bound& BoundLaunch::bound_to(const LoadedKernel& kernel) const {
  if (const Bound* latest = latest_; latest != nullptr && latest->kernel == &kernel) return *latest;
  Binding binding = bind_problem(kernel.recipe(), canonicalize(problem_));
  const std::lock_guard lock(table_lock());
  return *(latest_ = &bounds_.emplace_front(Bound{&kernel, std::move(binding)}));
}

}  // namespace permuted
