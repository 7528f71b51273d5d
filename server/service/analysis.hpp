#pragma once

#include "jit/requests.hpp"

namespace permuted {

// Whether lowering and analysing it takes only microseconds, whatever it holds. Layouts, and the
// searches for overlap, can take far longer.
bool is_quick_to_analyse(const v1::Problem& problem);

}  // namespace permuted
