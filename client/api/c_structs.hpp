// From the structs of permuted.h to those of the C++ API.
#pragma once

#include <permuted/permuted.h>

#include <cstddef>
#include <permuted/permuted.hpp>
#include <span>

#include "core/base/error.hpp"

namespace permuted {

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{}: the pointer is null, but is required", name);
  return *pointer;
}

inline std::string text_of(const char* text) { return text == nullptr ? "" : text; }

// Copies a struct that starts with its struct_size into `ours`, which must be zeroed. The caller
// may have been built against any release, even a later one. Fields that the caller's struct lacks
// stay zero, and fields that our struct lacks must be zero in the caller's.
void read_sized_struct(std::string_view name, const void* given, std::span<std::byte> ours,
                       std::span<const std::size_t> earlier_sizes);

Permutation from_c(const permuted_permutation* pointer);
Pointers from_c(const permuted_pointers* pointer);
Quantization from_c(const permuted_quantization* pointer);
QuantizedPointers from_c(const permuted_quantized_pointers* pointer);
TensorDescriptor from_c(const permuted_tensor_descriptor* pointer);
TensorMapArguments from_c(const permuted_tensor_map_arguments* pointer);
ProgramSource from_c(const permuted_program_source* pointer);
LaunchConfig from_c(const permuted_launch_config* pointer);

permuted_quantized_part part_for_c(const Quantization& quantization, std::string_view name);

}  // namespace permuted
