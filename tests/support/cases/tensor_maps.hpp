#pragma once

#include <permuted/tma.hpp>

#include "tests/support/cases/problems.hpp"

namespace permuted::test {

// About half break a rule, mostly by a hair. The lists fit each other, at a rank of at most 5.
TensorMapArguments random_map_arguments(Random& random, std::uint64_t base);

// The checker's verdict, without the rules that cuda.h states and drivers do not enforce.
bool driver_should_accept(const TensorMapArguments& arguments, std::string_view arch);

std::string describe(const TensorMapArguments& arguments);

}  // namespace permuted::test
