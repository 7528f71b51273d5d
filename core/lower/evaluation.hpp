#pragma once

#include "core/lower/problem.hpp"
#include "core/request/addresses.hpp"
#include "core/request/evaluation_fields.hpp"

namespace permuted {

Problem lower(const Evaluation& evaluation);

// It checks only the shapes.
std::vector<Int> shape_of_result(const Evaluation& evaluation);

// `arrays` are in the order of the inputs.
Addresses addresses_of(void* destination, std::span<const void* const> arrays);

}  // namespace permuted
