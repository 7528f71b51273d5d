#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/bind/recipe.hpp"

namespace permuted {

v1::Recipe to_wire(const Recipe& recipe);

// Refuses a version that this build does not know, and a recipe that makes no sense.
Recipe from_wire(const v1::Recipe& message);

}  // namespace permuted
