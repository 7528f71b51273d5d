#include "client/tiers/bound_launch.hpp"

#include "client/cuda/built_in_kernel.hpp"
#include "client/transfer/transfer.hpp"
#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

// Null means the built-in one.
const LoadedKernel* kernel_for(KernelStore& store, const std::shared_ptr<Shape>& shape,
                               const Queue& queue, Upgrades upgrades) {
  if (upgrades == Upgrades::kByItself) return store.kernel_for_call(shape, queue);
  const LoadedKernel* kernel = shape->kernel;
  if (upgrades == Upgrades::kAhead && shape->has_built_in) return store.loaded_kernel(*shape);
  if (upgrades == Upgrades::kWhenSettled) ++shape->calls;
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

// Something that is not pageable, if there is any. It tells the device and the context.
const void* memory_on_gpu(const Work& work, const Addresses& addresses, OperandSet pageable) {
  if (pageable.none()) return addresses.any();
  for (const OperandId id : work.operands()) {
    if (!pageable[id]) return addresses[id];
  }
  return nullptr;
}

// The link sets the pace, so any kernel will do, and none is fetched only to be faster.
void transfer(KernelStore& store, const Request& request, const Work& work,
              const Addresses& addresses, OperandSet pageable, const Queue& queue) {
  const auto launch = [&](const Request& part, const Addresses& on_gpu, CUstream stream) {
    Work own(part);
    align_and_launch(store, part, own, on_gpu, {queue.device, stream, on_gpu.any()},
                     Upgrades::kAhead);
  };
  run_with_pageable(
      request, work, addresses, pageable,
      {.queue = queue, .launch = launch, .while_waiting = store.options().while_waiting});
}

}  // namespace

void launch_once(KernelStore& store, const Request& request, const Addresses& addresses,
                 CUstream stream, Upgrades upgrades) {
  Work work(request);
  if (work.is_empty()) return;
  work.check(addresses);
  const OperandSet pageable = pageable_operands(work, addresses);
  const void* memory = memory_on_gpu(work, addresses, pageable);
  const Queue queue{store.device(memory), stream, memory};
  if (pageable.any()) return transfer(store, request, work, addresses, pageable, queue);
  if (!try_copy_engine(work, addresses, queue))
    align_and_launch(store, request, work, addresses, queue, upgrades);
}

void load_ahead(KernelStore& store, const Request& request, const Addresses& addresses,
                CUstream stream) {
  Work work(request);
  if (work.is_empty()) return;
  work.take_alignment(addresses);
  const Queue queue{store.device(addresses.any()), stream, addresses.any()};
  const SharedShape shape = store.shape_of(request, work, form_of(work), queue.device);
  if (store.kernel_for_call(shape, queue) == nullptr) load_built_in_kernels(queue.device);
}

BoundLaunch::BoundLaunch(std::shared_ptr<KernelStore> store, Request request, Upgrades upgrades)
    : store_(std::move(store)),
      request_(std::make_shared<const Request>(std::move(request))),
      work_(*request_),
      upgrades_(upgrades) {
  if (work_.is_empty()) return;
  const Form form = form_of(work_);
  shape_ = store_->shape_of(request_, form, store_->device());
  // Asking for a Kernel counts as a call, so that settle() upgrades it before its first launch.
  if (upgrades == Upgrades::kWhenSettled) ++shape_->calls;
  const LoadedKernel* kernel = upgrades == Upgrades::kWhenSettled ? &store_->held_kernel(*shape_)
                                                                  : store_->loaded_kernel(*shape_);
  if (kernel != nullptr) bindings_.add(*kernel, form);
}

void BoundLaunch::launch(const Addresses& addresses, CUstream stream) const {
  if (!shape_) return;
  work_.check(addresses);
  // Only a Kernel's callers do not say where their memory is.
  const OperandSet pageable =
      upgrades_ == Upgrades::kWhenSettled ? pageable_operands(work_, addresses) : OperandSet();
  const Queue queue{shape_->key.device, stream, memory_on_gpu(work_, addresses, pageable)};
  if (pageable.any()) return transfer(*store_, *request_, work_, addresses, pageable, queue);
  if (!work_.is_as_aligned(addresses) || is_within_pool(work_, addresses)) {
    Work work = work_;
    return align_and_launch(*store_, *request_, work, addresses, queue, upgrades_);
  }
  const LoadedKernel* kernel = kernel_for(*store_, shape_, queue, upgrades_);
  if (kernel == nullptr)
    return launch_built_in(canonicalize(*work_.problem()), addresses, queue.device, stream);
  const auto make_form = [&] { return form_of(work_); };
  kernel->launch(bindings_.launches_for(*kernel, make_form), addresses, stream);
}

}  // namespace permuted
