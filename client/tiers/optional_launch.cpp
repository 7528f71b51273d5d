#include "client/tiers/optional_launch.hpp"

#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {

OptionalLaunch::OptionalLaunch(std::shared_ptr<KernelStore> store, Request request, int device)
    : store_(std::move(store)), request_(std::make_shared<const Request>(std::move(request))) {
  const Work work(*request_);
  if (work.is_empty()) reject("there is nothing to launch");
  for (const OperandId id : work.operands()) alignments_[id] = work.view(id).alignment;
  const Form form = form_of(work);
  shape_ = store_->shape_of(request_, form, device);
  if (const LoadedKernel* kernel = store_->loaded_kernel(*shape_)) bindings_.add(*kernel, form);
}

bool OptionalLaunch::is_ready(CUstream stream, const void* destination) const {
  return store_->kernel_at_hand(shape_, {shape_->key.device, stream, destination}) != nullptr;
}

void OptionalLaunch::launch(const Addresses& addresses, CUstream stream) const {
  const LoadedKernel* kernel = shape_->kernel;
  if (kernel == nullptr) fail(Code::kFailedPrecondition, "the kernel has not arrived");
  for (OperandId id = 0; id < kOperandCount; ++id) {
    if (alignments_[id] > 0 && common_alignment(id, addresses) < alignments_[id])
      reject("an address is less aligned than the request says");
  }
  const auto make_form = [&] { return form_of(Work(*request_)); };
  kernel->launch(bindings_.launches_for(*kernel, make_form), addresses, stream);
}

}  // namespace permuted
