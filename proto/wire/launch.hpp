// One launch as plain data, for clients that do not bind problems themselves.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/bind/recipe.hpp"

namespace permuted {

v1::Launch to_wire(const Binding& binding);

v1::Launch::Argument::Pointer to_wire(const OperandRow& row);

v1::TensorMapArguments to_wire(const TensorMapArguments& arguments);
TensorMapArguments from_wire(const v1::TensorMapArguments& message);

}  // namespace permuted
