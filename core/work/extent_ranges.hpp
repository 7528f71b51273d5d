#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/request/request.hpp"

namespace permuted {

// One request for each coarse Class that is met as the axes run through their ranges. Extents
// that a pattern's sizes do not divide are skipped. It is an error if all are skipped. `poll` is
// called many times a second, and may throw. A kernel that quantises serves any extents.
std::vector<Request> one_of_each_class(const Request& example, std::span<const ExtentRange> ranges,
                                       bool forces_strategy = false,
                                       const std::function<void()>& poll = {});

}  // namespace permuted
