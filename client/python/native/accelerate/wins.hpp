#pragma once

#include "decisions.hpp"

namespace permuted::python {

// kTaken if our launches are faster than PyTorch's kernel, or else why not. The limits come from
// bench/accelerated_operators.py.
Outcome judge_speed(const Decision& decision, std::int64_t min_bytes);

}  // namespace permuted::python
