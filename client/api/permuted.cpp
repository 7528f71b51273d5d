#include <permuted/permuted.hpp>

#include "client/api/explanation.hpp"
#include "client/api/open_source.hpp"
#include "client/tiers/bound_launch.hpp"
#include "core/cpu/host_copy.hpp"
#include "core/launch/addresses.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {

class Kernel::State : public BoundLaunch {
  using BoundLaunch::BoundLaunch;
};

void Kernel::launch(const Pointers& pointers, Stream stream) const {
  state_->launch(pointers, stream);
}

Client::Client(const ClientOptions& options)
    : store_(std::make_shared<KernelStore>(options, open_source(options))) {}

Kernel Client::kernel(const Permutation& permutation) const {
  return Kernel(std::make_shared<const Kernel::State>(store_, permutation, Upgrades::kWhenSettled));
}

void Client::settle() const { store_->settle(); }

void Client::launch(const Permutation& permutation, const Pointers& pointers, Stream stream) const {
  launch_once(*store_, permutation, pointers, stream);
}

void Client::quantize(const Quantization& quantization, const QuantizedPointers& destination,
                      const void* source, Stream stream) const {
  launch_once(*store_, Quantizing{quantization}, {source, destination}, stream);
}

void Client::dequantize(const Quantization& quantization, void* destination,
                        const QuantizedPointers& source, Stream stream) const {
  launch_once(*store_, Quantizing{quantization, true}, {destination, source}, stream);
}

void Client::prepare(const Permutation& permutation, const std::vector<ExtentRange>& ranges) const {
  store_->prepare(permutation, ranges);
}

Explanation Client::explain(const Permutation& permutation, const std::string& arch) const {
  lower(permutation);
  const ClientOptions& options = store_->options();
  v1::ExplainRequest request;
  *request.mutable_problem() = to_wire(permutation);
  request.set_strategy(options.strategy);
  request.set_arch(arch);
  if (arch.empty() && options.device) {
    const DeviceInfo info = describe_device(*options.device);
    request.set_arch(info.arch);
    request.set_gpu_model(info.model);
    *request.mutable_card() = to_wire(info.card);
  }
  const v1::ExplainResponse response = store_->source().explain(request);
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
