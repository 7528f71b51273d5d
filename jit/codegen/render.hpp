#pragma once

#include <string>

#include "jit/planner/plan.hpp"

namespace permuted {

// The CUDA source of a Plan: its constants, and an entry that instantiates a template with them.
// It holds nothing else of the Class, so Classes with the same constants share a cubin.
std::string render_source(const Plan& plan);

// Every kernel of kBuiltInKinds, and those that copy within a pool.
std::string render_built_in_source();

}  // namespace permuted
