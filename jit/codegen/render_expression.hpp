#pragma once

#include "core/classify/problem_class.hpp"

namespace permuted {

// The struct `Tape`, for a Class with an Expression. It has a line for each node, and keeps the
// contract of EmptyExpression in kernels_templates/stages/epilogue.cuh.
std::string render_expression(const ProblemClass& problem_class);

// What a kernel's source calls an operand of a Canonical.
std::string parameter_name(OperandId id);

}  // namespace permuted
