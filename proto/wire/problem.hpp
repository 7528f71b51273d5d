#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <permuted/permutation.hpp>

namespace permuted {

v1::Problem to_wire(const Permutation& permutation);
Permutation from_wire(const v1::Problem& problem);

}  // namespace permuted
