// A sample's call, made on real tensors.
#pragma once

#include "client/api/for_python.hpp"
#include "client/python/native/accelerate/operators/operator.hpp"

namespace permuted::python {

using Bytes = std::vector<std::byte>;

// The current stream of the tensor's GPU.
for_python::Queue queue_of(const View& view);

// A tensor like the view, with this memory.
torch::Tensor tensor_with(const View& view, std::span<const std::byte> memory);
// In C order. The view may be of a GPU's memory.
Bytes elements_in(const View& view);

// The elements of the results that PyTorch's kernel gives. `memory` has that of each array. Nothing
// if it warns, or if their types or shapes are not the sample's.
std::optional<std::vector<Bytes>> results_of(const torch::Kernel& kernel, const Sample& sample,
                                             std::span<const Bytes> memory);

}  // namespace permuted::python
