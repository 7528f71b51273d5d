#pragma once

#include "decisions.hpp"

namespace permuted::python {

// For a call that a glance has let pass: kTaken if our launches are faster than PyTorch's kernel,
// or else why not. bench/accelerated_operators.py times both.
Outcome judge_speed(const Decision& decision, const Call& call, Int min_bytes);

// For a transfer, since that may change from call to call.
bool has_threads_to_win(const Call& call, int threads);

}  // namespace permuted::python
