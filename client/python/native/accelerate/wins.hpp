#pragma once

#include "decisions.hpp"

namespace permuted::python {

// For a call that a glance has let pass: kTaken if our launches are faster than PyTorch's kernel,
// or else why not. bench/accelerated_operators.py times both.
Outcome judge_speed(const Decision& decision, Int min_bytes);

}  // namespace permuted::python
