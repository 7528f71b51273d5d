// A request's arithmetic over a box of its elements, as a request of its own.
#pragma once

#include "core/work/work.hpp"

namespace permuted {

// In elements, along the axes of the Problem, for each operand that has strides.
using OperandStrides = std::array<PerAxis<Int>, kStridedOperands>;

// Whether strides alone say where each element of a page lies, and none is moved within its tensor.
bool can_restrict(const Request& request, const Work& work);

// It is for one page of one tensor, and assumes that its pointers are fully aligned.
Request restricted(Request request, const PerAxis<Int>& shape, const OperandStrides& strides);

Permutation plain_move(const DType& dtype, const PerAxis<Int>& shape, const PerAxis<Int>& from,
                       const PerAxis<Int>& to);

}  // namespace permuted
