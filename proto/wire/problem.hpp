#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <permuted/quantization.hpp>

namespace permuted {

v1::Problem to_wire(const Permutation& permutation);
Permutation from_wire(const v1::Problem& problem);

v1::Quantization to_wire(const Quantization& quantization);
Quantization from_wire(const v1::Quantization& message);

}  // namespace permuted
