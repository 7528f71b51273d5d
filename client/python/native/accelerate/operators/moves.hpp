// The operators that only move elements.
#pragma once

#include "operator.hpp"

namespace permuted::python {

extern const Operator kCopy;
extern const Operator kCat;
extern const Operator kFlip;
extern const Operator kRoll;
extern const Operator kConstantPad;
extern const Operator kUpsampleNearest;

}  // namespace permuted::python
