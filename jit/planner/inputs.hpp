// How a kernel reads its further inputs. kernels_templates/readers/inputs.cuh explains each Way.
#pragma once

#include "jit/planner/choice.hpp"

namespace permuted {

enum class Way { kUniform, kVector, kStaged, kGathered };

struct InputRead {
  int number;  // Among the further inputs.
  Way way;
  Int element_bytes;
  Int elements_per_load = 1;
  bool is_dense = false;  // It varies along every axis, so no cache spares DRAM its bytes.
  bool is_early = false;
  Int shared_offset = 0;

  // What a thread holds of it for a vector of so many elements.
  [[nodiscard]] Int registers(Int elements) const {
    if (way == Way::kUniform) return ceil_div(element_bytes, 4);
    return ceil_div(elements_per_load * element_bytes, 4) * ceil_div(elements, elements_per_load);
  }
};
using InputReads = std::vector<InputRead>;

// For vectors of `elements` neighbours, in the order of the first `axes` axes. Each starts at a
// multiple of `start_multiple`, which is a power of two. None is staged or early. With more
// `axes` than the Class has, the kernel keeps vectors from reaching past the last element.
InputReads plan_reads(const ProblemClass& problem_class, std::size_t axes, Int elements,
                      Int start_multiple);

// How many of the first axes a chain starts with.
std::size_t leading_axes(const PerAxis<int>& chain);

// For each element: the bytes of the dense further inputs, and of a destination that is read.
Int further_bytes(const ProblemClass& problem_class);

std::string to_string(const InputRead& read);
std::string_view name_of(Way way);

}  // namespace permuted
