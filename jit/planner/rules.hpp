// Conditions that several strategies need of a Class. Each gives the rule that is broken, if any.
#pragma once

#include <optional>
#include <string>

#include "core/classify/problem_class.hpp"

namespace permuted {

// The Class knows of a contiguous axis on each side.
std::optional<std::string> why_no_runs(const ProblemClass& problem_class);

// The condition above holds, and both sides can be moved in aligned 16-byte chunks.
std::optional<std::string> why_no_chunks(const ProblemClass& problem_class);

// Whether a side's aligned chunks are still whole after its Remap.
inline bool keeps_chunks(const Remap& remap, Int alignment) {
  return remap.empty() || remap.granule(alignment) >= kChunkBytes;
}

}  // namespace permuted
