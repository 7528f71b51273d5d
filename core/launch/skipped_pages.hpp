// The built-in kernel that zeroes the pages that a permute skips, as a launch.
#pragma once

#include "core/launch/launch.hpp"
#include "core/lower/problem.hpp"

namespace permuted {

constexpr std::string_view kSkippedPagesEntry = "permuted_clear_skipped_pages";

// For a problem with source pages, whose destination is one dense tensor that is not empty.
Launch bind_skipped_pages(const Problem& problem);

}  // namespace permuted
