#include <permuted/permuted.hpp>

#include "client/api/explanation.hpp"
#include "client/api/open_source.hpp"
#include "client/tiers/bound_launch.hpp"
#include "core/cpu/host_copy.hpp"
#include "core/launch/addresses.hpp"
#include "core/lower/evaluation.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

Explanation explain_request(KernelStore& store, const Request& given, const std::string& arch) {
  std::ignore = Work(given);
  const ClientOptions& options = store.options();
  v1::ExplainRequest request;
  write_request(given, request);
  request.set_strategy(options.strategy);
  request.set_arch(arch);
  if (arch.empty() && options.device) {
    const DeviceInfo info = describe_device(*options.device);
    request.set_arch(info.arch);
    request.set_gpu_model(info.model);
    *request.mutable_card() = to_wire(info.card);
  }
  const v1::ExplainResponse response = store.source().explain(request);
  return {response.strategy(), response.predicted_share(), to_text(response)};
}

}  // namespace

class Kernel::State : public BoundLaunch {
  using BoundLaunch::BoundLaunch;
};

void Kernel::launch(const Pointers& pointers, Stream stream) const {
  state_->launch(pointers, stream);
}

void Kernel::evaluate(void* destination, const std::vector<const void*>& arrays,
                      Stream stream) const {
  state_->launch(addresses_of(destination, arrays), stream);
}

Client::Client(const ClientOptions& options)
    : store_(std::make_shared<KernelStore>(options, open_source(options))) {}

Kernel Client::kernel(const Permutation& permutation) const {
  return Kernel(std::make_shared<const Kernel::State>(store_, permutation, Upgrades::kWhenSettled));
}

Kernel Client::kernel(const Evaluation& evaluation) const {
  return Kernel(std::make_shared<const Kernel::State>(store_, evaluation, Upgrades::kWhenSettled));
}

void Client::settle() const { store_->settle(); }

void Client::launch(const Permutation& permutation, const Pointers& pointers, Stream stream) const {
  launch_once(*store_, permutation, pointers, stream);
}

void Client::evaluate(const Evaluation& evaluation, void* destination,
                      const std::vector<const void*>& arrays, Stream stream) const {
  launch_once(*store_, evaluation, addresses_of(destination, arrays), stream);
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

void Client::prepare(const Evaluation& evaluation, const std::vector<ExtentRange>& ranges) const {
  store_->prepare(evaluation, ranges);
}

Explanation Client::explain(const Permutation& permutation, const std::string& arch) const {
  return explain_request(*store_, permutation, arch);
}

Explanation Client::explain(const Evaluation& evaluation, const std::string& arch) const {
  return explain_request(*store_, evaluation, arch);
}

bool may_overlap(const Permutation& permutation, const Pointers& pointers) {
  return has_overlap(lower(permutation), pointers);
}

std::vector<std::int64_t> result_shape(const Permutation& permutation) {
  const Problem problem = lower(permutation);
  return {problem.result_shape.begin(), problem.result_shape.end()};
}

std::vector<std::int64_t> result_shape(const Evaluation& evaluation) {
  const Problem problem = lower(evaluation);
  return {problem.result_shape.begin(), problem.result_shape.end()};
}

std::string result_dtype(const Evaluation& evaluation) {
  return std::string(lower(evaluation).destination().dtype.name);
}

void evaluate_on_host(const Evaluation& evaluation, void* destination,
                      const std::vector<const void*>& arrays) {
  host_copy(lower(evaluation), addresses_of(destination, arrays));
}

void permute_on_host(const Permutation& permutation, const Pointers& pointers) {
  host_copy(lower(permutation), pointers);
}

}  // namespace permuted
