#include <permuted/permuted.hpp>

#include "client/api/explanation.hpp"
#include "client/sources/kernel_store.hpp"
#include "core/bind/addresses.hpp"
#include "core/cpu/host_copy.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

// The pointers must already have passed check_addresses.
void launch_with_real_alignment(KernelStore& store, const Permutation& permutation,
                                Problem& problem, int device, const Pointers& pointers,
                                Stream stream) {
  take_alignment(problem, pointers);
  const Canonical canonical = canonicalize(problem);
  const LoadedKernel& kernel = store.get(permutation, problem, canonical, device);
  kernel.launch(bind_problem(kernel.recipe(), canonical), pointers, stream);
}

}  // namespace

class Kernel::State {
 public:
  State(std::shared_ptr<KernelStore> store, Permutation permutation)
      : store_(std::move(store)),
        permutation_(std::move(permutation)),
        problem_(lower(permutation_)) {
    if (problem_.elements() == 0) return;
    device_ = store_->device();
    const Canonical canonical = canonicalize(problem_);
    kernel_ = &store_->get(permutation_, problem_, canonical, device_);
    binding_ = bind_problem(kernel_->recipe(), canonical);
  }

  void launch(const Pointers& pointers, Stream stream) const {
    if (kernel_ == nullptr) return;
    check_addresses(problem_, pointers);
    if (is_as_aligned(problem_, pointers)) return kernel_->launch(binding_, pointers, stream);
    Problem problem = problem_;
    launch_with_real_alignment(*store_, permutation_, problem, device_, pointers, stream);
  }

 private:
  std::shared_ptr<KernelStore> store_;
  Permutation permutation_;
  Problem problem_;
  int device_ = 0;
  const LoadedKernel* kernel_ = nullptr;  // Owned by the store. Null for an empty tensor.
  Binding binding_;
};

void Kernel::launch(const Pointers& pointers, Stream stream) const {
  state_->launch(pointers, stream);
}

Client::Client(const ClientOptions& options) : store_(std::make_shared<KernelStore>(options)) {}

Kernel Client::kernel(const Permutation& permutation) const {
  return Kernel(std::make_shared<const Kernel::State>(store_, permutation));
}

void Client::launch(const Permutation& permutation, const Pointers& pointers, Stream stream) const {
  Problem problem = lower(permutation);
  if (problem.elements() == 0) return;
  check_addresses(problem, pointers);
  const int device = store_->device(kOperands[kDestination].addresses_in(pointers).front());
  launch_with_real_alignment(*store_, permutation, problem, device, pointers, stream);
}

void Client::prepare(const Permutation& permutation, const std::vector<ExtentRange>& ranges) const {
  store_->get_all(permutation, ranges);
}

Explanation Client::explain(const Permutation& permutation, const std::string& arch) const {
  lower(permutation);
  const ClientOptions& options = store_->channel().options();
  v1::ExplainRequest request;
  *request.mutable_problem() = to_wire(permutation);
  request.set_strategy(options.strategy);
  request.set_arch(arch);
  if (arch.empty() && options.device) {
    const DeviceInfo info = describe_device(*options.device);
    request.set_arch(info.arch);
    request.set_gpu_model(info.model);
  }
  const v1::ExplainResponse response = store_->channel().explain(request);
  return {response.strategy(), response.predicted_share(), to_text(response)};
}

bool may_overlap(const Permutation& permutation, const Pointers& pointers) {
  return has_overlap(lower(permutation), pointers);
}

std::vector<std::int64_t> result_shape(const Permutation& permutation) {
  const Problem problem = lower(permutation);
  return {problem.result_shape.begin(), problem.result_shape.end()};
}

void permute_on_host(const Permutation& permutation, const Pointers& pointers) {
  host_copy(lower(permutation), pointers);
}

}  // namespace permuted
