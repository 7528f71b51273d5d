#pragma once

#include <permuted/tma.hpp>

namespace permuted::tma {

// For a descriptor that breaks no rule.
TensorMapArguments arguments_of(const TensorDescriptor& descriptor);

}  // namespace permuted::tma
