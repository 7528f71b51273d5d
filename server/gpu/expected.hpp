// The data of a timed problem, and what a kernel should make of it.
#pragma once

#include <vector>

#include "core/lower/problem.hpp"

namespace permuted {

// The format of the ordinary numbers that the source holds, or kNone for random bits. Those would
// send a division, a root or a function down its slow path, which real data seldom takes.
Format source_numbers(const Problem& problem);

// The source is a function of the offset, so the host need not keep it.
void write_source(Format format, std::span<std::byte> to, Int offset);

// The span of an operand other than the sides: numbers between 0.5 and 2, or distinct pages at
// random.
std::vector<std::byte> make_operand(const Problem& problem, OperandId id);

// Writes the result into `destination`, for a source whose pointer is at this offset of the noise.
void write_expected(const Problem& problem, std::byte* destination, Int source_origin);

// The offset of the first wrong byte. Where an expression is not exact, a number may be near the
// expected one. Both pointers are at the start of an element.
std::optional<Int> first_difference(const Problem& problem, std::span<const std::byte> actual,
                                    const std::byte* expected);

}  // namespace permuted
