#pragma once

#include <functional>
#include <permuted/permutation.hpp>
#include <span>
#include <vector>

namespace permuted {

// One Permutation for each coarse Class that is met as the axes run through their ranges. Extents
// that a pattern's sizes do not divide are skipped. It is an error if all are skipped. `poll` is
// called many times a second, and may throw.
std::vector<Permutation> one_of_each_class(const Permutation& permutation,
                                           std::span<const ExtentRange> ranges,
                                           bool forces_strategy = false,
                                           const std::function<void()>& poll = {});

}  // namespace permuted
