// The operators that combine elements. Each formula is the arithmetic of PyTorch's GPU kernel.
#pragma once

#include "operator.hpp"

namespace permuted::python {

extern const Operator kAdd;
extern const Operator kSub;
extern const Operator kMul;
extern const Operator kDiv;
extern const Operator kNeg;
extern const Operator kAddcmul;
extern const Operator kWhere;
extern const Operator kMaskedFill;
extern const Operator kClamp;
extern const Operator kClampMin;
extern const Operator kClampMax;
extern const Operator kSilu;
extern const Operator kSigmoid;
extern const Operator kGelu;
extern const Operator kBatchNorm;

}  // namespace permuted::python
