// The data of a timed problem, and what a kernel should make of it.
#pragma once

#include <vector>

#include "core/lower/problem.hpp"

namespace permuted {

// The source is a function of the offset, so the host need not keep it.
void write_noise(std::span<std::byte> to, Int offset);

// The span of an operand other than the sides: numbers between 0.5 and 2, or distinct pages at
// random.
std::vector<std::byte> make_operand(const Problem& problem, OperandId id);

// Writes the result into `destination`, for a source whose pointer is at this offset of the noise.
void write_expected(const Problem& problem, std::byte* destination, Int source_origin);

}  // namespace permuted
