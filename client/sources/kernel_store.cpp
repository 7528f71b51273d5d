#include "client/sources/kernel_store.hpp"

#include "client/cuda/locks.hpp"
#include "core/base/parallel.hpp"
#include "core/classify/extent_ranges.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {

const LoadedKernel& KernelStore::get(const Permutation& permutation, const Problem& problem,
                                     const Canonical& canonical, int device) {
  const Key key = key_of(canonical, device);
  if (const LoadedKernel* kept = find(key)) return *kept;
  v1::Problem message = to_wire(permutation);
  message.set_source_alignment(problem.source().alignment);
  message.set_destination_alignment(problem.destination().alignment);
  return keep(key, fetch(std::move(message), device));
}

void KernelStore::get_all(const Permutation& pattern, std::span<const ExtentRange> ranges) {
  const std::vector<Permutation> permutations =
      one_of_each_class(pattern, ranges, forces_strategy_, channel_.options().while_waiting);
  const int device = this->device();
  std::vector<Key> keys;
  keys.reserve(permutations.size());
  for (const Permutation& permutation : permutations)
    keys.push_back(key_of(canonicalize(lower(permutation)), device));
  std::vector<std::optional<v1::Kernel>> fetched(keys.size());
  parallel_for(std::ssize(keys), kParallelRequests, [&](Int i) {
    if (find(keys[i]) == nullptr) fetched[i] = fetch(to_wire(permutations[i]), device);
  });
  // Only this thread has the caller's context to load them into.
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (fetched[i]) keep(keys[i], *fetched[i]);
  }
}

KernelStore::Key KernelStore::key_of(const Canonical& problem, int device) const {
  return {device, classify(problem, forces_strategy_)};
}

const LoadedKernel* KernelStore::find(const Key& key) {
  const std::shared_lock lock(table_lock());
  const auto found = kernels_.find(key);
  return found == kernels_.end() ? nullptr : &found->second;
}

const LoadedKernel& KernelStore::keep(const Key& key, const v1::Kernel& kernel) {
  LoadedKernel loaded(kernel, key.first);
  const std::lock_guard lock(table_lock());
  return kernels_.try_emplace(key, std::move(loaded)).first->second;
}

v1::Kernel KernelStore::fetch(v1::Problem problem, int device) const {
  const DeviceInfo info = describe_device(device);
  v1::GetKernelRequest request;
  *request.mutable_problem() = std::move(problem);
  request.set_arch(info.arch);
  request.set_strategy(channel_.options().strategy);
  request.set_gpu_model(info.model);
  request.set_recipe_version(kRecipeVersion);
  return std::move(*channel_.get_kernel(request).mutable_kernel());
}

}  // namespace permuted
