#include "client/api/for_python.hpp"

#include "client/cuda/contexts.hpp"
#include "core/base/error.hpp"
#include "core/lower/problem.hpp"

namespace permuted::for_python {
namespace {

permuted::Queue as_ours(const Queue& queue) { return {queue.device, queue.stream, queue.memory}; }

}  // namespace

std::vector<std::int64_t> shape_of_result(const Permutation& permutation) {
  return permuted::shape_of_result(permutation);
}

int device_of(const void* memory) {
  if (memory == nullptr) return current_device();
  const std::optional<int> device = permuted::device_of(memory);
  if (!device) reject("its address {} is not memory that the CUDA driver knows", memory);
  return *device;
}

void synchronize(const Queue& queue) { permuted::synchronize(as_ours(queue)); }

void order_streams(const Queue& earlier, const Queue& later) {
  permuted::order_streams(as_ours(earlier), as_ours(later));
}

}  // namespace permuted::for_python
