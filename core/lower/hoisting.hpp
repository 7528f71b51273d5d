#pragma once

#include "core/expression/arithmetic.hpp"
#include "core/request/evaluation_fields.hpp"

namespace permuted {

// An Evaluation's text, with each node that depends on numbers alone worked out on the host. So the
// Expression is the same whatever the numbers are.
struct Hoisted {
  ValueType type;
  Expression expression{};
  decltype(StageValues::numbers) numbers{};
};

// A program has few texts and many shapes, so the latest answers are kept. Safe from any thread.
std::shared_ptr<const Hoisted> hoisted_expression(const Evaluation& evaluation);

}  // namespace permuted
