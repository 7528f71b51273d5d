// From the structs of permuted.h to those of the C++ API.
#pragma once

#include <permuted/permuted.h>

#include <permuted/permuted.hpp>

#include "core/base/error.hpp"

namespace permuted {

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{}: the pointer is null, but is required", name);
  return *pointer;
}

inline std::string text_of(const char* text) { return text == nullptr ? "" : text; }

Permutation from_c(const permuted_permutation* pointer);
Pointers from_c(const permuted_pointers* pointer);
Evaluation from_c(const permuted_evaluation* pointer);
std::vector<const void*> from_c(const void* const* arrays, std::size_t count);
std::vector<ExtentRange> from_c(const permuted_extent_range* ranges, std::size_t count);
Quantization from_c(const permuted_quantization* pointer);
QuantizedPointers from_c(const permuted_quantized_pointers* pointer);
TensorDescriptor from_c(const permuted_tensor_descriptor* pointer);
TensorMapArguments from_c(const permuted_tensor_map_arguments* pointer);
ProgramSource from_c(const permuted_program_source* pointer);
LaunchConfig from_c(const permuted_launch_config* pointer);

permuted_quantized_part part_for_c(const Quantization& quantization, std::string_view name);

}  // namespace permuted
