#pragma once

#include "core/expression/arithmetic.hpp"

namespace permuted {

// Works out, once and on the host, each node that depends on numbers alone. The tape that is left
// takes the results from `values`, so it is the same whatever the numbers are.
Tape hoist_numbers(TypedTape typed, StageValues& values);

}  // namespace permuted
