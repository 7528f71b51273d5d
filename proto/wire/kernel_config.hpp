#pragma once

#include <permuted/internal/messages.pb.h>

#include "core/launch/kernel_config.hpp"

namespace permuted {

v1::Recipe to_wire(const KernelConfig& config);

// Refuses a version that this build does not know, and a recipe that makes no sense.
KernelConfig from_wire(const v1::Recipe& recipe);

// The same for details that were read in another way.
KernelConfig from_wire(const v1::Recipe& recipe, const internal::KernelConfig& details);

}  // namespace permuted
