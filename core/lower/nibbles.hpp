#pragma once

#include "core/lower/problem.hpp"

namespace permuted {

// For a Permutation with `bits`. If the two nibbles of each byte stay together, the Problem is a
// plain one of bytes.
Problem lower_nibbles(const Permutation& permutation);

}  // namespace permuted
