// A kernel for each overload in the table of operators.
#pragma once

#include "accelerator.hpp"

namespace permuted::python {

// A kernel is a plain function, so each accelerator has a fixed place and kernels of its own.
enum class Place : std::uint8_t { kHost, kGpu };

// Set before its kernels are registered, and never freed, since other threads may call them while
// the process exits.
Accelerator*& accelerator_at(Place place);

struct Overload {
  const Form* form;
  // By place. The boxed form passes each call on to PyTorch's.
  std::array<torch::BoxedFunction, 2> boxed;
  std::array<void*, 2> unboxed;
};

const std::vector<Overload>& all_overloads();

}  // namespace permuted::python
