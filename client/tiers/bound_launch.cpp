#include "client/tiers/bound_launch.hpp"

#include "client/cuda/built_in_kernel.hpp"
#include "client/cuda/locks.hpp"
#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"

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

bool is_within_pool(const Work& work, const Addresses& addresses) {
  return work.problem() != nullptr && shares_pool(*work.problem(), addresses);
}

// For work that is not empty, and addresses that it has checked.
void align_and_launch(KernelStore& store, const Request& request, Work& work,
                      const Addresses& addresses, const Queue& queue, Upgrades upgrades) {
  work.take_alignment(addresses);
  const Form form = form_of(work);
  if (is_within_pool(work, addresses))
    return copy_within_pool(std::get<Canonical>(form), addresses, queue.device, queue.stream);
  const LoadedKernel* kernel =
      kernel_for(store, store.shape_of(request, work, form, queue.device), queue, upgrades);
  if (kernel == nullptr)
    return launch_built_in(std::get<Canonical>(form), addresses, queue.device, queue.stream);
  kernel->launch(kernel->bind(form), addresses, queue.stream);
}

}  // namespace

void launch_once(KernelStore& store, const Request& request, const Addresses& addresses,
                 CUstream stream) {
  Work work(request);
  if (work.is_empty()) return;
  work.check(addresses);
  align_and_launch(store, request, work, addresses,
                   {store.device(addresses.any()), stream, addresses.any()}, Upgrades::kByItself);
}

BoundLaunch::BoundLaunch(std::shared_ptr<KernelStore> store, Request request, Upgrades upgrades,
                         std::optional<int> device)
    : store_(std::move(store)), request_(std::move(request)), work_(request_), upgrades_(upgrades) {
  if (work_.is_empty()) return;
  shape_ = store_->shape_of(request_, work_, form_of(work_), device ? *device : store_->device());
  if (upgrades != Upgrades::kWhenSettled) return;
  // Asking for it counts as a call, so that settle() upgrades it before its first launch.
  ++shape_->calls;
  bound_to(store_->held_kernel(*shape_));
}

bool BoundLaunch::has_compiled_kernel(CUstream stream, const void* destination) const {
  return !shape_ ||
         store_->kernel_at_hand(shape_, {shape_->key.device, stream, destination}) != nullptr;
}

void BoundLaunch::launch(const Addresses& addresses, CUstream stream) const {
  if (!shape_) return;
  work_.check(addresses);
  const Queue queue{shape_->key.device, stream, addresses.any()};
  if (!work_.is_as_aligned(addresses) || is_within_pool(work_, addresses)) {
    Work work = work_;
    return align_and_launch(*store_, request_, work, addresses, queue, upgrades_);
  }
  const LoadedKernel* kernel = kernel_for(*store_, shape_, queue, upgrades_);
  if (kernel == nullptr)
    return launch_built_in(canonicalize(*work_.problem()), addresses, queue.device, stream);
  kernel->launch(bound_to(*kernel).launches, addresses, stream);
}

const BoundLaunch::Bound& BoundLaunch::bound_to(const LoadedKernel& kernel) const {
  if (const Bound* latest = latest_; latest != nullptr && latest->kernel == &kernel) return *latest;
  Launches launches = kernel.bind(form_of(work_));
  const std::lock_guard lock(table_lock());
  return *(latest_ = &bounds_.emplace_front(Bound{&kernel, std::move(launches)}));
}

}  // namespace permuted
